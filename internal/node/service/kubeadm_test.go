package service

import (
	"cmp"
	"strings"
	"testing"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/wire"
)

func TestTheSigningFlagsAreFoundInEverySpelling(t *testing.T) {
	for args, want := range map[string]string{
		"- --cluster-signing-cert-file=/pki/ca.crt":                              "- --cluster-signing-cert-file=",
		"- --cluster_signing_kubelet_client_key_file=/pki/ca.key":                "- --cluster_signing_kubelet_client_key_file=",
		"- --cluster-signing-cert-file\n- /pki/ca.crt":                           "- --cluster-signing-cert-file=",
		`["--cluster-signing-cert-file", "/pki/ca.crt"]`:                         `["--cluster-signing-cert-file="]`,
		`["--cluster-signing-cert-file=/pki/ca.crt","--root-ca-file=/a/ca.crt"]`: `["--cluster-signing-cert-file=","--root-ca-file=/a/ca.crt"]`,
		"- --cluster-signing-cert-file=\n- --root-ca-file=/pki/ca.crt":           "",
		"- --cluster-signing-cert-file\n- ''\n- --root-ca-file=/pki/ca.crt":      "",
	} {
		h := newCommanded(t)
		h.Host.Cluster.ExternalCA = true
		path := mt.Write(t, h.Host.Root+"/manifests/kube-controller-manager.yaml", []byte(args))
		if _, err := send(h, wire.PrepareRotation{}); err != nil || read(path) != cmp.Or(want, args) {
			t.Errorf("%q became %q (%v)", args, read(path), err)
		}
		if got := signingFlag().ReplaceAllString(args, "${1}ca-signer.crt"); want != "" && got != strings.Replace(args, "ca.crt", "ca-signer.crt", 1) {
			t.Errorf("for a signer of its own, %q became %q", args, got)
		}
	}
}
