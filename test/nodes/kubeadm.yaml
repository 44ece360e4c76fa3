---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# An ordinary user has no cgroup controllers.
featureGates: {KubeletInUserNamespace: true}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
failSwapOn: false
# An image that is collected cannot be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {imagefs.available: 0%, nodefs.available: 0%, nodefs.inodesFree: 0%}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: iptables
# Zero leaves the machine's sysctls alone.
conntrack: {maxPerCore: 0, tcpCloseWaitTimeout: 0s, tcpEstablishedTimeout: 0s}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration:
  ignorePreflightErrors: [SystemVerification]
  imagePullPolicy: Never
  taints: []
---
# Cluster.Form adds lines to this document.
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
dns: {disabled: true}
networking: {podSubnet: 10.244.0.0/16}
