"""Tests that are written in Python."""

def pytest_test(name, srcs, data = [], programs = ["//:programs"], **kwargs):
    """Runs pytest on the files of `srcs` that are named test_*.py.

    Args:
      name: the target's, which ends in _test.
      srcs: tests, and the modules that they import.
      data: other files that they read, by their paths in the repository.
      programs: those that they run.
      **kwargs: as for sh_test.
    """
    tests = [src for src in srcs if src.split("/")[-1].startswith("test_")]
    native.sh_test(
        name = name,
        srcs = ["//tests/support:run_pytest.sh"],
        args = [native.package_name() + "/" + test for test in tests] + kwargs.pop("args", []),
        data = srcs + data + programs + ["//client/python", "//tests/support:python"],
        # Its path holds a hash of tests/client/python/environment.yml, so a change there runs them again.
        env_inherit = ["OPSERVE_PYTHON"],
        **kwargs
    )
