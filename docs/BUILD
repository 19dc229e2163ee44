exports_files(["op-reference.md"])
