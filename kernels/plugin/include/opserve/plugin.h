/* The interface of `opserved --plugin FILE.so`, for C, C++ and CUDA. A plugin defines
 * `opserve_plugin`, and links to nothing of opserve's.
 *
 * Each function of a plugin returns NULL, or a message that says what is wrong. The server copies
 * it at once. Several threads may call a function at the same time, and none may keep a pointer
 * that it was given. */
#ifndef OPSERVE_PLUGIN_H_
#define OPSERVE_PLUGIN_H_

#include <dlpack/dlpack.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It changes whenever a struct below does. A server loads only plugins of its own version. */
#define OPSERVE_PLUGIN_VERSION 2

/* A struct grows only at its end, by fields whose zero keeps the earlier meaning. So initializers
 * may stop short, and a plugin's source goes on compiling, even with -Wextra -Werror. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define OPSERVE_MAX_RANK 16

typedef struct {
  const char* name;
  /* A number, a boolean as 0 or 1, or the items of a list. Nested lists are flattened. */
  const double* numbers;
  int32_t count;
  const char* text; /* Of a word, and otherwise NULL. */
} OpserveAttr;

/* Tensors are dense, row-major and aligned to 256 bytes. Outputs overlap nothing and start with
 * arbitrary contents, and at least one is not empty. Memory, device ids and the stream are set only
 * in `run`, and the outputs not in `infer`. */
typedef struct {
  const DLTensor* inputs;
  int32_t input_count;
  DLTensor output; /* The first of `outputs`. */
  /* Checked, with defaults filled in and short forms spelt out: `stride=2` arrives as 2, 2. */
  const OpserveAttr* attrs;
  int32_t attr_count;
  void* scratch; /* On the tensors' device. */
  void* stream;  /* On CUDA, a cudaStream_t of the current device. */
  const DLTensor* outputs;
  int32_t output_count;
} OpserveCall;

typedef enum { OPSERVE_CPU, OPSERVE_CUDA, OPSERVE_REFERENCE } OpserveBackend;

/* A kernel for a built-in op, or for one that this or an earlier plugin adds. */
typedef struct {
  const char* op;
  OpserveBackend backend; /* A built-in op's reference cannot be replaced. */
  const char* name;       /* What `opserve explain` shows. */
  /* Optional, and called while a plan is compiled. A message declines the call. It may raise
   * `*scratch_bytes` from 0, and gives the same answer for the same types and attributes. */
  const char* (*accept)(const OpserveCall* call, int64_t* scratch_bytes);
  /* Writes all of each output, and no input. On CUDA it only enqueues work on the stream: it may be
   * captured in a graph, so it must not allocate or wait. A message fails the request. */
  const char* (*run)(const OpserveCall* call);
  /* It is offered no call with more outputs than this. 0 means 1. */
  int32_t max_outputs;
} OpserveKernel;

typedef enum {
  OPSERVE_BOOLEAN,
  OPSERVE_INTEGER,
  OPSERVE_NUMBER,
  OPSERVE_INTEGERS,
  OPSERVE_NUMBERS,
  OPSERVE_WORD
} OpserveAttrKind;

typedef struct {
  const char* name;
  OpserveAttrKind kind;
  const char* default_json; /* "1.5", "[1, 1]" or "\"mean\"". NULL makes it required. */
  const char* doc;
  const char* words; /* For OPSERVE_WORD, the choices: "mean, max". */
} OpserveAttrDef;

typedef struct {
  DLDataType dtype;
  int32_t ndim;
  int64_t shape[OPSERVE_MAX_RANK];
} OpserveType;

/* A new op. */
typedef struct {
  const char* name;
  const char* doc;
  /* "x, indices: index, [bias]". "[bias]" is optional, and "x..." is one or more. Inputs share one
   * of `dtypes`, unless they are marked `index` (int32 or int64), `bool`, `float`, `number` or
   * `any`. */
  const char* inputs;
  const char* dtypes; /* "float32, float64" */
  const OpserveAttrDef* attrs;
  int32_t attr_count;
  /* Optional. Changes `outputs`, one for each of the op's, which all start as the first input's
   * type. A message refuses the call as invalid. */
  const char* (*infer)(const OpserveCall* call, OpserveType* outputs);
  const char* outputs; /* Their names: "values, indices". NULL means one output. */
} OpserveOp;

typedef struct {
  int32_t version; /* OPSERVE_PLUGIN_VERSION. It comes first in every version. */
  const char* name;
  const OpserveKernel* kernels;
  int32_t kernel_count;
  const OpserveOp* ops;
  int32_t op_count;
} OpservePlugin;

__attribute__((visibility("default"))) extern const OpservePlugin opserve_plugin;

/* NULL only if the op has no such attribute, or if it is left out and has no default. */
static inline const OpserveAttr* OpserveFindAttr(const OpserveCall* call, const char* name) {
  for (int32_t i = 0; i < call->attr_count; ++i) {
    if (strcmp(call->attrs[i].name, name) == 0) return &call->attrs[i];
  }
  return NULL; /* NOLINT(modernize-use-nullptr) */
}

static inline int64_t OpserveElementCount(const DLTensor* tensor) {
  int64_t count = 1;
  for (int32_t axis = 0; axis < tensor->ndim; ++axis) count *= tensor->shape[axis];
  return count;
}

#ifdef __cplusplus
}
#endif

#endif /* OPSERVE_PLUGIN_H_ */
