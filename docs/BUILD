exports_files(glob(["*.md"]) + ["loud_input.json"])
