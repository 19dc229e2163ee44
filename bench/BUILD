exports_files(["resnet18_b1.json"])
