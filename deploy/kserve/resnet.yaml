# Serves the repository in the volume claim `models` on a GPU.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: resnet
spec:
  predictor:
    model:
      runtime: opserve
      modelFormat: {name: onnx}
      protocolVersion: v2
      storageUri: pvc://models
      args: [--backend=cuda]
      resources:
        limits: {nvidia.com/gpu: 1}
