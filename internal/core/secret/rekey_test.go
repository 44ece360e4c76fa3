package secret_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/core/secret"
)

const handWritten = `# ours
kind: EncryptionConfiguration
resources:
  - resources: [secrets, widgets.example.com]
    providers:
      - secretbox:
          keys:
            - {name: second, secret: MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=}
            - {name: first, secret: ZmVkY2JhOTg3NjU0MzIxMGZlZGNiYTk4NzY1NDMyMTA=}
      - aescbc: {keys: [{name: ancient, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}
  - resources: [configmaps]
    providers: [{identity: {}}, {aescbc: {keys: [{name: unused, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}}]
`

func TestOnlyTheProviderThatWritesIsRekeyed(t *testing.T) {
	for _, c := range []struct {
		swaps int
		gone  []string
		stays string
	}{{1, []string{"second", "first"}, "new"}, {0, []string{"new"}, "first"}, {2, []string{"new"}, "first"}} {
		ring, err := secret.OpenKeyring([]byte(handWritten))
		if err != nil {
			t.Fatal(err)
		}
		err = ring.Add("new")
		for range c.swaps {
			err = errors.Join(err, ring.Swap("new"))
		}
		prefixes, settleErr := ring.Settle("new")
		data, bytesErr := ring.Bytes()
		if err := errors.Join(err, settleErr, bytesErr); err != nil || len(prefixes) != len(c.gone) || !slices.Equal(ring.Resources(), []string{"secrets", "widgets.example.com"}) {
			t.Fatalf("%d swaps: %q %q %v", c.swaps, prefixes, ring.Resources(), err)
		}
		for i, name := range c.gone {
			if prefixes[i] != "k8s:enc:secretbox:v1:"+name+":" || strings.Contains(string(data), "name: "+name) {
				t.Errorf("%d swaps: %s has not gone: %q", c.swaps, name, prefixes)
			}
		}
		for _, text := range []string{"# ours", "name: ancient", "name: unused", "name: " + c.stays} {
			if !strings.Contains(string(data), text) {
				t.Errorf("%d swaps: %q is lost", c.swaps, text)
			}
		}
	}
}

func TestWhatCannotBeRekeyedIsRefused(t *testing.T) {
	for want, text := range map[string]string{
		"wildcard":          strings.Replace(handWritten, "widgets.example.com", `"*.apps"`, 1),
		"identity or a KMS": strings.Replace(handWritten, "      - secretbox:", "      - kms: {name: vault}\n      - secretbox:", 1),
		"aliases":           strings.Replace(handWritten, "providers:\n", "providers: &p\n", 1) + "  - {resources: [pods], providers: *p}\n",
	} {
		ring, err := secret.OpenKeyring([]byte(text))
		if err == nil {
			err = ring.Add("new")
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error about %s, got %v", want, err)
		}
	}
}
