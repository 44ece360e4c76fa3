package kubeapi

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
)

// rootCA is the ConfigMap of each namespace from which pods get the cluster's CA.
const rootCA = "kube-root-ca.crt"

// EditConfigMap passes some of a ConfigMap's values through edit. One that is absent stays so.
func (c *Client) EditConfigMap(ctx context.Context, namespace, name string, edit func(string) string, keys ...string) (changed bool, err error) {
	path := ConfigMaps.Path(namespace, name)
	var found struct{ Data map[string]string }
	if err = c.Get(ctx, path, &found); Status(err) == http.StatusNotFound {
		return false, nil
	}
	updates := map[string]string{}
	for _, key := range keys {
		if value := edit(found.Data[key]); value != found.Data[key] {
			updates[key] = value
		}
	}
	if len(updates) > 0 {
		err = c.Patch(ctx, path, map[string]any{"data": updates})
	}
	if err != nil {
		return false, fmt.Errorf("cannot update the ConfigMap %s/%s: %w", namespace, name, err)
	}
	return len(updates) > 0, nil
}

// RootCAs calls do with the CA file that each namespace gives its pods.
func (c *Client) RootCAs(ctx context.Context, do func(namespace, file string)) error {
	type configMap struct {
		Metadata metadata
		Data     map[string]string
	}
	return Each(ctx, c, ConfigMaps, Filter{PageSize: smallPage, Fields: "metadata.name=" + rootCA}, func(m *configMap) { do(m.Metadata.Namespace, m.Data["ca.crt"]) })
}

// A Callee is a webhook or an aggregated API: a server that the API server calls.
type Callee struct {
	// Kind is webhook or apiservice, and Object names the one that holds its bundle, as kubectl does.
	Kind, Name, Object string
	CABundle           []byte

	target        target
	path, pointer string
}

type target struct {
	CABundle []byte
	URL      string
	Service  struct {
		Namespace, Name string
		Port            int
	}
}

// Callees lists those that have a bundle of CAs.
func (c *Client) Callees(ctx context.Context) (all []Callee, err error) {
	type object struct {
		Metadata metadata
		Webhooks []struct{ ClientConfig target }
		Spec     struct {
			target
			Conversion struct{ Webhook struct{ ClientConfig target } }
		}
	}
	for _, list := range []struct{ kind, group, resource string }{
		{"webhook", "admissionregistration", "validatingwebhookconfiguration"},
		{"webhook", "admissionregistration", "mutatingwebhookconfiguration"},
		{"webhook", "apiextensions", "customresourcedefinition"},
		{"apiservice", "apiregistration", "apiservice"},
	} {
		r := Resource{list.group + ".k8s.io", "v1", list.resource + "s"}
		err := Each(ctx, c, r, Filter{PageSize: smallPage}, func(o *object) {
			add := func(t target, pointer string) {
				if name := o.Metadata.Name; len(t.CABundle) > 0 {
					all = append(all, Callee{list.kind, name, list.resource + "/" + name, t.CABundle, t, r.Path("", name), pointer + "/caBundle"})
				}
			}
			add(o.Spec.target, "/spec")
			add(o.Spec.Conversion.Webhook.ClientConfig, "/spec/conversion/webhook/clientConfig")
			for i, hook := range o.Webhooks {
				add(hook.ClientConfig, fmt.Sprintf("/webhooks/%d/clientConfig", i))
			}
		})
		if err != nil && Status(err) != http.StatusNotFound {
			return nil, err
		}
	}
	return all, nil
}

// AddressOf returns the host:port at which the API server calls one, and the name that it expects there.
func (c *Client) AddressOf(ctx context.Context, callee Callee) (address, name string, err error) {
	t := callee.target
	if t.URL != "" {
		u, err := url.Parse(t.URL)
		if err != nil {
			return "", "", err
		}
		return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")), u.Hostname(), nil
	}
	var service struct{ Spec struct{ ClusterIP string } }
	if err = c.Get(ctx, "/api/v1/namespaces/"+t.Service.Namespace+"/services/"+t.Service.Name, &service); err == nil && net.ParseIP(service.Spec.ClusterIP) == nil {
		err = fmt.Errorf("the Service %s/%s has no address", t.Service.Namespace, t.Service.Name)
	}
	return net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(t.Service.Port)), t.Service.Name + "." + t.Service.Namespace + ".svc", err
}

// SetCABundle replaces a bundle, unless someone else has since it was read.
func (c *Client) SetCABundle(ctx context.Context, callee Callee, bundle []byte) error {
	return c.Patch(ctx, callee.path, jsonPatch{{"test", callee.pointer, callee.CABundle}, {"replace", callee.pointer, bundle}})
}
