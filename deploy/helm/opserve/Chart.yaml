apiVersion: v2
name: opserve
description: A server that runs tensor ops, networks and ONNX models on a GPU
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.23.0-0"
