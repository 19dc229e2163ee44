# Makes `runtime: opserve` available to the InferenceServices of a namespace.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: opserve
spec:
  annotations:
    prometheus.kserve.io/port: "8002"
    prometheus.kserve.io/path: /metrics
  # Never chosen automatically, so that it takes no model from Triton's runtime.
  supportedModelFormats:
    - {name: onnx, version: "1", autoSelect: false}
    - {name: triton, version: "2", autoSelect: false}
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: opserve:cuda
      args:
        - --model-repository=/mnt/models
        - --http-port=8080
        - --grpc-port=9000
        - --metrics-port=8002
        - --exit-on-error=true
        - --disable-native-api
        - --drain-delay=5
        - --exit-timeout-secs=20
      env:
        # KServe leaves authentication to its gateway.
        - {name: OPSERVE_ALLOW_UNAUTHENTICATED, value: "1"}
      resources:
        requests: {cpu: "1", memory: 4Gi}
        limits: {memory: 4Gi}
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
