package layouts_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/certwright/certwright/test/lab"
)

// A controlPlane is a cluster with Kubernetes' real programs running on its files.
type controlPlane struct {
	*cluster
	etcd *lab.Etcd
	api  *lab.APIServer
}

func (c *cluster) start(members []*lab.Host, version string, flags ...string) *controlPlane {
	etcd := c.Etcd(lab.Nodes(c.layout, members...)...)
	return &controlPlane{c, etcd, c.APIServer(c.servers[0].Node(c.layout), etcd, lab.KubeOptions{Version: version, Flags: flags})}
}

func (p *controlPlane) admin(args ...string) *lab.Result {
	p.t.Helper()
	return p.Kubectl(p.api, p.api.Admin, args...)
}

// authenticates checks whom the API server takes a kubeconfig for.
func (p *controlPlane) authenticates(kubeconfig, user string, groups ...string) {
	p.t.Helper()
	var review struct {
		Status struct {
			UserInfo struct {
				Username string
				Groups   []string
			}
		}
	}
	must(p.t, json.Unmarshal([]byte(p.Kubectl(p.api, kubeconfig, "auth", "whoami", "-o", "json").OK().Stdout), &review))
	equal(p.t, "user of "+kubeconfig, review.Status.UserInfo.Username, user)
	sameSet(p.t, "groups of "+kubeconfig, review.Status.UserInfo.Groups, append(groups, "system:authenticated"))
}

// whoami asks the API server whom it takes a request for.
func (p *controlPlane) whoami(as lab.Credentials, headers ...string) (string, error) {
	as.CA = p.api.CA
	return as.Request(http.MethodPost, p.api.URL+"/apis/authentication.k8s.io/v1/selfsubjectreviews",
		`{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`, append(headers, "Content-Type", "application/json")...)
}

func (p *controlPlane) accepts(user string, as lab.Credentials, headers ...string) {
	p.t.Helper()
	if answer, err := p.whoami(as, headers...); err != nil || !strings.Contains(answer, `"username":"`+user+`"`) {
		p.t.Errorf("the API server should have seen %s: %s %v", user, answer, err)
	}
}

// runControllers starts both controllers, and checks in the API that they hold their leases.
func (p *controlPlane) runControllers() {
	p.t.Helper()
	p.ControllerManager(p.api, lab.KubeOptions{Flags: []string{
		"--controllers=csrsigning,csrapproving,serviceaccount,serviceaccount-token,bootstrapsigner,clusterrole-aggregation",
	}})
	p.Scheduler(p.api, lab.KubeOptions{})
	for _, lease := range []string{"kube-controller-manager", "kube-scheduler"} {
		if p.admin("get", "lease", "-n", "kube-system", lease, "-o", "jsonpath={.spec.holderIdentity}").OK().Stdout == "" {
			p.t.Errorf("nobody holds the lease %s", lease)
		}
	}
}

// await returns a base64 field of an object, once a controller has filled it in.
func (p *controlPlane) await(object, field string) string {
	p.t.Helper()
	var value []byte
	p.Eventually(field+" of "+object, func() (err error) {
		if value, err = base64.StdEncoding.DecodeString(p.admin("get", object, "-o", "jsonpath={"+field+"}").OK().Stdout); len(value) == 0 {
			return errors.New("it is empty")
		}
		return err
	})
	return string(value)
}

// signsTokens checks a token from each of the two programs that hold the service-account key.
func (p *controlPlane) signsTokens() {
	p.t.Helper()
	p.admin("create", "serviceaccount", "robot").OK()
	p.admin("create", "-f", p.WriteFile("token.yml", `{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
  metadata: {name: robot, annotations: {kubernetes.io/service-account.name: robot}}}`)).OK()
	for _, token := range []string{p.admin("create", "token", "robot").OK().Stdout, p.await("secret/robot", ".data.token")} {
		p.accepts("system:serviceaccount:default:robot", lab.Credentials{}, "Authorization", "Bearer "+strings.TrimSpace(token))
	}
}

func (p *controlPlane) signsRequests(clientCA string) {
	p.t.Helper()
	key := p.Path("jane.key")
	request := p.Run(p.Tool("openssl"), "req", "-new", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
		"-keyout", key, "-subj", "/CN=jane").OK().Stdout
	p.admin("create", "-f", p.WriteFile("csr.yml", fmt.Sprintf(`{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest,
  metadata: {name: jane}, spec: {signerName: kubernetes.io/kube-apiserver-client, usages: [client auth, digital signature], request: %s}}`,
		base64.StdEncoding.EncodeToString([]byte(request))))).OK()
	p.admin("certificate", "approve", "jane").OK()
	cert := p.WriteFile("jane.crt", p.await("csr/jane", ".status.certificate"))
	p.Verify(clientCA, cert, "-purpose", "sslclient")
	p.accepts("jane", lab.Credentials{Cert: cert, Key: key})
}

func (p *controlPlane) encryptsSecrets() {
	p.t.Helper()
	const text = "text-that-etcd-must-not-hold"
	p.admin("create", "secret", "generic", "proof", "--from-literal=value="+text).OK()
	equal(p.t, "the Secret", p.await("secret/proof", ".data.value"), text)
	stored := p.Etcdctl(p.etcd, p.etcd.Members[0].Client, "get", "/registry/secrets/default/proof").OK("k8s:enc:aescbc:v1:")
	if strings.Contains(stored.Stdout, text) {
		p.t.Error("etcd holds the Secret in the clear")
	}
}

// keepsCAsApart takes a client certificate of each of three CAs. Only the front proxy's may
// speak for others, and neither etcd nor the API server lets in the other's clients.
func (p *controlPlane) keepsCAsApart(user string, apiClient, frontProxy, etcdClient lab.Credentials) {
	p.t.Helper()
	p.accepts("joe", frontProxy, "X-Remote-User", "joe")
	p.accepts(user, apiClient, "X-Remote-User", "joe")
	if answer, err := p.whoami(etcdClient); err == nil || !strings.Contains(err.Error(), "401") {
		p.t.Errorf("the API server should refuse a certificate of etcd's CA: %s %v", answer, err)
	}
	health := p.etcd.Members[0].URL + "/health"
	_, err := etcdClient.Request(http.MethodGet, health, "")
	must(p.t, err)
	apiClient.CA = etcdClient.CA
	if _, err := apiClient.Request(http.MethodGet, health, ""); err == nil {
		p.t.Error("etcd accepted a certificate of the API server's CA")
	}
}
