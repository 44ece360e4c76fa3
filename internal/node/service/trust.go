package service

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/kubeapi"
	"github.com/certwright/certwright/internal/sys/probe"
)

var caData = lazy.Regexp(`(certificate-authority-data: *)"?[A-Za-z0-9+/=]+"?`)

func publish(ctx context.Context, _ wire.Publish, m *machine, client *kubeapi.Client) (lagging []string, err error) {
	ca := m.View.CAs[m.Want.Layout.Signs.APIServer]
	if m.Want.Layout.Discovery != "" {
		// Joining nodes take the CA from here. The controller manager signs the ConfigMap again by itself.
		err := m.editConfigMap(ctx, client, "kube-public", "cluster-info", func(kubeconfig string) string {
			return caData().ReplaceAllString(kubeconfig, "${1}"+base64.StdEncoding.EncodeToString(ca.TrustFile()))
		}, "kubeconfig")
		if err != nil {
			return nil, err
		}
	}
	err = client.RootCAs(ctx, func(namespace, file string) {
		if have, _ := pki.ParseCerts([]byte(file)); !ca.Current(have) {
			lagging = append(lagging, namespace)
		}
	})
	return lagging, err
}

func extendTrust(ctx context.Context, e wire.ExtendTrust, m *machine, client *kubeapi.Client) (wire.Done, error) {
	declared := x509.Certificate{DNSNames: e.Names}
	callees, err := client.Callees(ctx)
	for _, callee := range callees {
		have, _ := pki.ParseCerts(callee.CABundle) // What cannot be read trusts nobody.
		lacking := slices.DeleteFunc(slices.Clone(e.CAs), plan.Certs(have).HasKey)
		if len(lacking) == 0 || len(lacking) == len(e.CAs) {
			continue
		}
		if _, name, _ := client.AddressOf(ctx, callee); !slices.Contains(e.Names, name) && declared.VerifyHostname(name) != nil {
			continue
		}
		if err := client.SetCABundle(ctx, callee, pki.EncodeCerts(append(have, lacking...)...)); err != nil {
			m.warn("the caBundle of %s is not given the new CA: %v", callee.Object, err)
		} else {
			m.changed(callee.Object)
		}
	}
	return wire.Done{}, err
}

func distrust(ctx context.Context, _ wire.Distrust, m *machine, client *kubeapi.Client) (wire.Done, error) {
	var dropped plan.Certs
	for _, ca := range m.View.CAs {
		dropped = append(dropped, slices.DeleteFunc(slices.Clone(ca.Retired), slices.Concat(ca.Chain, ca.Trusted()).HasKey)...)
	}
	// API servers merge their CAs into this one, and metrics-server and its like take their clients from it.
	err := m.editConfigMap(ctx, client, "kube-system", "extension-apiserver-authentication", func(file string) string {
		if rest, had := without([]byte(file), dropped); had && len(rest) > 0 {
			return string(pki.EncodeCerts(rest...))
		}
		return file
	}, "client-ca-file", "requestheader-client-ca-file")
	if err != nil {
		return wire.Done{}, err
	}
	callees, err := client.Callees(ctx)
	for _, callee := range callees {
		rest, had := without(callee.CABundle, dropped)
		if !had {
			continue
		}
		// A webhook that the API server can no longer call may stop every write.
		_, failure := verifies(ctx, client, callee, rest)
		if failure == nil {
			failure = client.SetCABundle(ctx, callee, pki.EncodeCerts(rest...))
		}
		if failure == nil {
			m.changed(callee.Object)
		} else {
			m.warn("the caBundle of %s keeps the old CA, since %v; take it out once that server has a certificate from another", callee.Object, failure)
		}
	}
	return wire.Done{}, err
}

func (m *machine) editConfigMap(ctx context.Context, client *kubeapi.Client, namespace, name string, edit func(string) string, keys ...string) error {
	changed, err := client.EditConfigMap(ctx, namespace, name, edit, keys...)
	if changed {
		m.changed("configmap " + namespace + "/" + name)
	}
	return err
}

// without returns a bundle's certificates other than those of some CAs, and whether it had any of those.
func without(bundle []byte, cas plan.Certs) (rest plan.Certs, had bool) {
	all, _ := pki.ParseCerts(bundle) // What cannot be read trusts nobody.
	rest = slices.DeleteFunc(slices.Clone(all), cas.HasKey)
	return rest, len(rest) < len(all)
}

// verifies returns nil if what a callee serves is from one of the CAs. answered says whether it could be seen at all.
func verifies(ctx context.Context, client *kubeapi.Client, callee kubeapi.Callee, cas plan.Certs) (answered bool, err error) {
	address, name, err := client.AddressOf(ctx, callee)
	var result *probe.Result
	if err == nil {
		result, err = probe.Handshake(ctx, probe.Target{Address: address, Name: name})
	}
	if err != nil {
		return false, fmt.Errorf("its server cannot be reached (%w)", err)
	}
	options := x509.VerifyOptions{Roots: pki.Pool(cas...), Intermediates: pki.Pool(result.Chain[1:]...)}
	if _, err := result.Chain[0].Verify(options); err != nil {
		return true, fmt.Errorf("its server has a certificate from %q", result.Chain[0].Issuer)
	}
	return true, nil
}

func dependentCallees(ctx context.Context, client *kubeapi.Client, going plan.Certs) (found []wire.Callee, err error) {
	callees, err := client.Callees(ctx)
	for _, callee := range callees {
		rest, had := without(callee.CABundle, going)
		if !had {
			continue
		}
		dependent := wire.Callee{Kind: callee.Kind, Name: callee.Name, Object: callee.Object}
		if len(rest) > 0 {
			answered, err := verifies(ctx, client, callee, rest)
			dependent.Serves = answered && err != nil
		}
		if (len(rest) == 0 || dependent.Serves) && !slices.Contains(found, dependent) {
			found = append(found, dependent)
		}
	}
	return found, err
}
