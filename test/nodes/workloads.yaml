---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: caller}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: caller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: caller}
subjects:
  - {kind: ServiceAccount, name: default, namespace: default}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: web}}
---
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: agent}
    spec:
      selector: {matchLabels: {app: agent}}
      template:
        metadata: {labels: {app: agent}}
        spec: &caller
          tolerations:
            - {key: node-role.kubernetes.io/control-plane, operator: Exists}
          containers:
            - name: caller
              image: lab.test/caller:1
              readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2, timeoutSeconds: 5}
              volumeMounts:
                - {name: calls, mountPath: /var/log/calls}
          volumes:
            - {name: calls, hostPath: {path: /var/log/calls, type: DirectoryOrCreate}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      replicas: 2
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec: *caller
