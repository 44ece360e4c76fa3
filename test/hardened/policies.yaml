# Policies like those of RKE2 1.24 under its CIS profile: a tight one for everybody, and
# an open one for nodes and kube-system. Neither allows a seccomp profile.
apiVersion: policy/v1beta1
kind: PodSecurityPolicy
metadata: {name: global-restricted-psp}
spec:
  runAsUser: {rule: MustRunAsNonRoot}
  allowPrivilegeEscalation: false
  requiredDropCapabilities: [ALL]
  volumes: [configMap, downwardAPI, emptyDir, persistentVolumeClaim, projected, secret]
  fsGroup: {rule: MustRunAs, ranges: [{min: 1, max: 65535}]}
  supplementalGroups: {rule: MustRunAs, ranges: [{min: 1, max: 65535}]}
  seLinux: {rule: RunAsAny}
---
apiVersion: policy/v1beta1
kind: PodSecurityPolicy
metadata: {name: system-unrestricted-psp}
spec:
  privileged: true
  hostIPC: true
  hostNetwork: true
  hostPID: true
  hostPorts: [{min: 0, max: 65535}]
  allowedCapabilities: ["*"]
  volumes: ["*"]
  runAsUser: {rule: RunAsAny}
  fsGroup: {rule: RunAsAny}
  supplementalGroups: {rule: RunAsAny}
  seLinux: {rule: RunAsAny}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: use-restricted}
rules: [{verbs: [use], apiGroups: [policy], resources: [podsecuritypolicies], resourceNames: [global-restricted-psp]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: use-unrestricted}
rules: [{verbs: [use], apiGroups: [policy], resources: [podsecuritypolicies], resourceNames: [system-unrestricted-psp]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: everybody-restricted}
roleRef: {kind: ClusterRole, name: use-restricted}
subjects: [{kind: Group, name: "system:authenticated"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodes-unrestricted}
roleRef: {kind: ClusterRole, name: use-unrestricted}
subjects: [{kind: Group, name: "system:nodes"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: accounts-unrestricted, namespace: kube-system}
roleRef: {kind: ClusterRole, name: use-unrestricted}
subjects: [{kind: Group, name: "system:serviceaccounts"}]
---
# Developers may make pods anywhere, so that only admission stands in their way.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: make-pods}
rules: [{verbs: [create], apiGroups: [""], resources: [pods]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: developers}
roleRef: {kind: ClusterRole, name: make-pods}
subjects: [{kind: Group, name: developers}]
