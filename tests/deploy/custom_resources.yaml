# Stands in for the definitions of KServe 0.20 and the Prometheus Operator 0.93, with only the fields
# that deploy/ uses. To check against the real ones, name a folder of them in OPSERVE_CRDS.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [endpoints, selector]
              properties:
                selector:
                  type: object
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                endpoints:
                  type: array
                  items:
                    type: object
                    properties: {port: {type: string}, path: {type: string}, interval: {type: string}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servingruntimes.serving.kserve.io}
spec:
  group: serving.kserve.io
  scope: Namespaced
  names: {kind: ServingRuntime, plural: servingruntimes}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [containers]
              properties:
                annotations: {type: object, additionalProperties: {type: string}}
                protocolVersions: {type: array, items: {type: string}}
                supportedModelFormats:
                  type: array
                  items:
                    type: object
                    properties: {name: {type: string}, version: {type: string}, autoSelect: {type: boolean}}
                # The test checks these as a pod's.
                containers:
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: inferenceservices.serving.kserve.io}
spec:
  group: serving.kserve.io
  scope: Namespaced
  names: {kind: InferenceService, plural: inferenceservices}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                predictor:
                  type: object
                  properties:
                    model:
                      type: object
                      properties:
                        runtime: {type: string}
                        modelFormat: {type: object, properties: {name: {type: string}}}
                        protocolVersion: {type: string}
                        storageUri: {type: string}
                        args: {type: array, items: {type: string}}
                        resources: {type: object, x-kubernetes-preserve-unknown-fields: true}
