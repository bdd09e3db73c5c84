# Pods with "runtimeClassName: sentry" run on the runtime that `sentry-oci install containerd` has added.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: sentry
handler: sentry
overhead:
  podFixed:
    memory: 8Mi # docs/containers.md has the measurement
