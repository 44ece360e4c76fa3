package lab

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// KubeOptions says how a Kubernetes server differs from its distribution's.
type KubeOptions struct {
	// Version defaults to KubeNewest for an API server, and to the API server's for the others.
	Version string
	// Flags come last, so they win over the lab's, bar those that take a list.
	Flags []string
	// EtcdClient replaces the layout's files for reaching etcd.
	EtcdClient Credentials
}

// An APIServer is a kube-apiserver on port 6443 of its node's address.
type APIServer struct {
	*Process
	Node    Node
	URL     string
	Version string
	// CA verifies the server. Admin is the path of the layout's administrator kubeconfig: with
	// kubeadm, super-admin.conf if the node has one, since admin.conf has no rights of its own.
	CA, Admin string
}

// controlPlane names the files that a distribution hands to Kubernetes' programs.
type controlPlane struct {
	serving, kubeletClient, frontProxy, etcdClient Credentials
	clientSigner, serverSigner                     Credentials
	clientCA, frontProxyUser, serviceCIDR          string
	tokenVerifier, tokenSigner, encryption         string
	admin, controller, scheduler                   string
}

// firstFile returns the first of names that exists, or else the last.
func (n Node) firstFile(names ...string) string {
	for _, name := range names {
		if exists(n.file(name)) {
			return n.file(name)
		}
	}
	return n.file(names[len(names)-1])
}

func (n Node) controlPlane() controlPlane {
	if n.rancher() {
		// k3s derives the nochain and current files at each start. With one CA and one key they are copies.
		signer := func(ca string) Credentials {
			return Credentials{Cert: n.firstFile(ca+".nochain.crt", ca+".crt"), Key: n.file(ca + ".key")}
		}
		return controlPlane{
			serving:       n.Credentials("tls/server-ca", "tls/serving-kube-apiserver"),
			kubeletClient: n.Credentials("tls/server-ca", "tls/client-kube-apiserver"),
			frontProxy:    n.Credentials("tls/request-header-ca", "tls/client-auth-proxy"),
			etcdClient:    n.Etcd().Client,
			clientSigner:  signer("tls/client-ca"), serverSigner: signer("tls/server-ca"),
			clientCA: n.file("tls/client-ca.crt"), frontProxyUser: "system:auth-proxy", serviceCIDR: "10.43.0.0/16",
			tokenVerifier: n.file("tls/service.key"), tokenSigner: n.firstFile("tls/service.current.key", "tls/service.key"),
			encryption: n.file("cred/encryption-config.json"), admin: n.file("cred/admin.kubeconfig"),
			controller: n.file("cred/controller.kubeconfig"), scheduler: n.file("cred/scheduler.kubeconfig"),
		}
	}
	etcdClient, encryption := n.Credentials("pki/etcd/ca", "pki/apiserver-etcd-client"), "pki/encryption-config.yaml"
	if n.Layout == "kubespray" {
		etcdClient, encryption = n.kubesprayPair("node"), "pki/secrets_encryption.yaml"
	}
	n = n.kubernetes()
	return controlPlane{
		serving:       n.Credentials("pki/ca", "pki/apiserver"),
		kubeletClient: n.Credentials("pki/ca", "pki/apiserver-kubelet-client"),
		frontProxy:    n.Credentials("pki/front-proxy-ca", "pki/front-proxy-client"),
		etcdClient:    etcdClient,
		clientSigner:  n.Credentials("pki/ca", "pki/ca"), serverSigner: n.Credentials("pki/ca", "pki/ca"),
		clientCA: n.file("pki/ca.crt"), frontProxyUser: "front-proxy-client", serviceCIDR: "10.96.0.0/12",
		tokenVerifier: n.file("pki/sa.pub"), tokenSigner: n.file("pki/sa.key"),
		encryption: n.file(encryption), admin: n.firstFile("super-admin.conf", "admin.conf"),
		controller: n.file("controller-manager.conf"), scheduler: n.file("scheduler.conf"),
	}
}

// APIServer starts kube-apiserver from the files of a control-plane node, and waits until it is ready.
// It encrypts Secrets if the root has an encryption configuration.
func (l *Lab) APIServer(n Node, etcd *Etcd, o KubeOptions) *APIServer {
	l.t.Helper()
	files := n.controlPlane()
	store := cmp.Or(o.EtcdClient, files.etcdClient)
	api := &APIServer{Node: n, URL: "https://" + n.Address + ":6443", Version: cmp.Or(o.Version, KubeNewest), CA: files.serving.CA, Admin: files.admin}
	args := []string{
		"--bind-address=" + n.Address, "--advertise-address=" + n.Address, "--secure-port=6443",
		// The reconciler refuses a loopback address.
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=" + files.serviceCIDR, "--authorization-mode=Node,RBAC", "--allow-privileged",
		"--tls-cert-file=" + files.serving.Cert, "--tls-private-key-file=" + files.serving.Key, "--client-ca-file=" + files.clientCA,
		"--etcd-servers=" + etcd.Endpoints(), "--etcd-cafile=" + store.CA, "--etcd-certfile=" + store.Cert, "--etcd-keyfile=" + store.Key,
		"--kubelet-client-certificate=" + files.kubeletClient.Cert, "--kubelet-client-key=" + files.kubeletClient.Key,
		"--proxy-client-cert-file=" + files.frontProxy.Cert, "--proxy-client-key-file=" + files.frontProxy.Key,
		"--requestheader-client-ca-file=" + files.frontProxy.CA, "--requestheader-allowed-names=" + files.frontProxyUser,
		"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + files.tokenVerifier, "--service-account-signing-key-file=" + files.tokenSigner,
	}
	if exists(files.encryption) {
		args = append(args, "--encryption-provider-config="+files.encryption)
	}
	api.Process = l.Server("kube-apiserver-"+n.Name, Credentials{CA: api.CA}.answers(api.URL+"/readyz"),
		l.Tool("kube-apiserver", api.Version), append(args, o.Flags...)...)
	return api
}

// ControllerManager starts kube-controller-manager beside an API server, and waits until it
// holds its lease. Without the CA's key it signs nothing, as under kubeadm.
func (l *Lab) ControllerManager(api *APIServer, o KubeOptions) *Process {
	l.t.Helper()
	files := api.Node.controlPlane()
	args := []string{
		"--root-ca-file=" + api.CA, "--service-account-private-key-file=" + files.tokenSigner,
		"--use-service-account-credentials", "--flex-volume-plugin-dir=" + l.Path("volume-plugins"),
	}
	for signer, ca := range map[string]Credentials{
		"kube-apiserver-client": files.clientSigner, "kubelet-client": files.clientSigner,
		"kubelet-serving": files.serverSigner, "legacy-unknown": files.serverSigner,
	} {
		if exists(ca.Key) {
			args = append(args, "--cluster-signing-"+signer+"-cert-file="+ca.Cert, "--cluster-signing-"+signer+"-key-file="+ca.Key)
		}
	}
	return l.controller("kube-controller-manager", api, files.controller, o, args)
}

// Scheduler starts kube-scheduler beside an API server, and waits until it holds its lease.
func (l *Lab) Scheduler(api *APIServer, o KubeOptions) *Process {
	l.t.Helper()
	return l.controller("kube-scheduler", api, api.Node.controlPlane().scheduler, o, nil)
}

func (l *Lab) controller(program string, api *APIServer, kubeconfig string, o KubeOptions, args []string) *Process {
	l.t.Helper()
	// k3s's kubeconfigs name 127.0.0.1, which is not the lab's; --master overrides that.
	args = slices.Concat(args, []string{"--kubeconfig=" + kubeconfig, "--master=" + api.URL, "--secure-port=0"}, o.Flags)
	p := l.newProcess(program+"-"+api.Node.Name, nil, l.Tool(program, cmp.Or(o.Version, api.Version)), args)
	p.ready = func() error {
		if slices.Contains(o.Flags, "--leader-elect=false") || strings.Contains(strings.ToLower(p.Log()), "successfully acquired lease") {
			return nil
		}
		return fmt.Errorf("%s has not taken its lease", program)
	}
	p.Start()
	return p
}

// Kubectl runs kubectl against an API server, whichever server the kubeconfig names.
func (l *Lab) Kubectl(api *APIServer, kubeconfig string, args ...string) *Result {
	l.t.Helper()
	return l.Run(l.Tool("kubectl", api.Version), append([]string{"--kubeconfig=" + kubeconfig, "--server=" + api.URL}, args...)...)
}
