load("//tests/support:defs.bzl", "pytest_test")

[pytest_test(
    name = subject + "_test",
    srcs = [
        "calling.py",
        "conftest.py",
        "links.py",
        "test_%s.py" % subject,
    ],
) for subject in [
    "bodies_and_replies",
    "credentials",
    "hangup",
    "http",
    "isolation",
    "lifecycle",
    "transport_limits",
    "uploads",
]]
