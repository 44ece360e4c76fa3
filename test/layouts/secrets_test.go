package layouts_test

import (
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

const serverPassword, agentPassword = "password-for-servers", "password-for-agents"

// Each layout's first run, at its most talkative, shows no secret and leaves none lying about.
// That run and the next make as many SSH calls as the etcd layout's do.
func TestSecretsStayPutAndCallsStayFew(t *testing.T) {
	t.Parallel()
	calls := map[string]string{}
	for _, layout := range []string{"etcd", "k3s", "rke2", "kubeadm", "kubespray"} {
		t.Run(layout, func(t *testing.T) {
			c := newCluster(t, layout, 0, 0, lab.Vars{"pki_ca_host": "vault", "pki_owner": fmt.Sprint(os.Getuid())})
			server, worker, vault := c.Host("server"), c.Host("worker"), c.Host("vault")
			groups := [2]string{"control_plane", "workers"}
			switch layout {
			case "etcd":
				groups = [2]string{"etcd", "etcd_clients"}
			case "kubespray":
				groups[1], c.groups["etcd"] = "etcd_clients", []*lab.Host{server}
				fallthrough
			case "kubeadm":
				c.vars["pki_encrypt_secrets"] = true
			default:
				c.vars["pki_encrypt_secrets"], c.vars["pki_token"], c.vars["pki_agent_token"] = true, serverPassword, agentPassword
			}
			c.add(groups[0], []*lab.Host{server})
			c.add(groups[1], []*lab.Host{worker})
			c.add("outside", []*lab.Host{vault})

			cmd := c.AnsibleCommand("ansible-playbook", "-i", c.inventory(), "certwright.kube.site", "-vvv", "--diff")
			cmd.Env = append(cmd.Env, "TMPDIR="+filepath.Dir(c.WriteFile("tmp/.keep", "")))
			public := map[string]string{"the output": c.Exec(cmd).Play().Changed(server, worker).Output}
			for _, h := range c.hosts {
				commands := h.Commands()
				calls[layout] += fmt.Sprintf("%s: %d; ", h.Name, len(commands))
				public["the commands on "+h.Name] = strings.Join(commands, "\n")
				public["the temporary files on "+h.Name] = c.text(h.Temp) + c.text(h.Home)
			}
			public["the controller's temporary files"] = c.text(c.Path("tmp")) + c.text(filepath.Join(c.Home, ".ansible"))
			c.checkSecrecy(public, server, worker)

			c.site().Unchanged()
			for _, h := range c.hosts {
				calls[layout] += fmt.Sprintf("%s again: %d; ", h.Name, len(h.Commands()))
			}
			if etcd, ran := calls["etcd"]; ran {
				equal(t, "SSH calls", calls[layout], etcd)
			}
		})
	}
}

func (c *cluster) checkSecrecy(public map[string]string, server, worker *lab.Host) {
	c.t.Helper()
	ofServer, ofWorker, ofCA := c.secretsIn(server.FS("/")), c.secretsIn(worker.FS("/")), c.secretsIn(c.CADir)
	if len(ofServer) == 0 || len(ofWorker) == 0 || len(ofCA) == 0 {
		c.t.Fatal("this test no longer recognises secrets")
	}
	// A search that could not see into a tarball would pass whatever happened.
	var packed strings.Builder
	packer := gzip.NewWriter(&packed)
	_, err := io.WriteString(packer, c.text(server.FS("/")))
	must(c.t, errors.Join(err, packer.Close()))
	leak := revealed(`{"data": "` + base64.StdEncoding.EncodeToString([]byte(packed.String())) + `"}`)
	for secret, file := range ofServer {
		equal(c.t, "a leak of "+file+" would be seen", strings.Contains(leak, secret), true)
	}

	absent := func(place, text string, secrets map[string]string) {
		text = revealed(text)
		for secret, file := range secrets {
			if strings.Contains(text, secret) {
				c.t.Errorf("a secret of %s is in %s", file, place)
			}
		}
	}
	for place, text := range public {
		for _, secrets := range []map[string]string{ofServer, ofWorker, ofCA} {
			absent(place, text, secrets)
		}
	}
	// The one secret that a worker shares with anyone is an agent's password.
	delete(ofServer, agentPassword)
	delete(ofWorker, agentPassword)
	delete(ofCA, agentPassword)
	onWorker := c.text(worker.FS("/")) + c.text(worker.State)
	absent("the worker", onWorker, ofServer)
	absent("the worker", onWorker, ofCA)
	absent("the CA directory", c.text(c.CADir), ofWorker)
}

func (c *cluster) text(root string) string {
	var all strings.Builder
	for _, entry := range c.Snapshot(root) {
		all.WriteString(entry.Content + "\n")
	}
	return all.String()
}

var plainSecret = regexp.MustCompile(`\b[0-9a-f]{96}\b|` + serverPassword + `|` + agentPassword + `|secret"?: ?"?([A-Za-z0-9+/]{43}=)`)

// secretsIn maps a telling piece of each secret under a folder to the file that has it.
func (c *cluster) secretsIn(root string) map[string]string {
	secrets := map[string]string{}
	for name, entry := range c.Snapshot(root) {
		text := revealed(entry.Content)
		for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
			if strings.HasSuffix(block.Type, "PRIVATE KEY") {
				// The private number of an EC key comes first, and an RSA key's after its modulus.
				at := 8
				if len(block.Bytes) > 1000 {
					at = 400
				}
				secrets[string(block.Bytes[at:at+24])] = name
			}
		}
		for _, match := range plainSecret.FindAllStringSubmatch(entry.Content, -1) {
			secrets[cmp.Or(match[1], match[0])] = name
		}
	}
	return secrets
}

var base64Run = regexp.MustCompile(`(?:[A-Za-z0-9+/]{64}\n)+[A-Za-z0-9+/]*|[A-Za-z0-9+/]{24,}`)

// revealed returns the text along with all that base64 and gzip hide in it.
func revealed(text string) string {
	all := text
	if unzipped, err := gzip.NewReader(strings.NewReader(text)); err == nil {
		inside, _ := io.ReadAll(unzipped)
		all += "\n" + revealed(string(inside))
	}
	for _, run := range base64Run.FindAllString(strings.ReplaceAll(text, `\n`, "\n"), -1) {
		decoded, _ := io.ReadAll(base64.NewDecoder(base64.RawStdEncoding, strings.NewReader(run)))
		all += "\n" + revealed(string(decoded))
	}
	return all
}
