#pragma once

// Marks what libopserve_client.so exports.
#define OPSERVE_API __attribute__((visibility("default")))
