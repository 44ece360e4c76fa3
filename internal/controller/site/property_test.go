package site_test

import (
	"crypto/tls"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

func TestMain(m *testing.M) {
	// The same cases on every run. -rapid.seed and -rapid.checks explore others.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "20", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	sitetest.InMemory()
	os.Exit(m.Run())
}

// damage spoils one file in one of the ways that a host's files go bad.
func damage(t *rapid.T, path, donor string, onlyRemove bool) {
	data, _ := os.ReadFile(path)
	how := "remove"
	if !onlyRemove {
		how = rapid.SampledFrom([]string{"remove", "empty", "cut", "garbage", "swap", "mode"}).Draw(t, "how")
	}
	switch how {
	case "remove":
		_ = os.Remove(path)
		return
	case "mode":
		_ = os.Chmod(path, rapid.SampledFrom([]os.FileMode{0o666, 0o644, 0o400, 0o777}).Draw(t, "mode"))
		return
	case "empty":
		data = nil
	case "cut":
		data = data[:len(data)*rapid.IntRange(0, 90).Draw(t, "percent")/100]
	case "garbage":
		data = rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")
	case "swap":
		data, _ = os.ReadFile(donor)
	}
	_ = os.Remove(path)
	must(t, os.WriteFile(path, data, 0o600))
}

// From any damaged state, check mode says what a run does, and after that run the plan
// is empty, every pair works, and the CA directory's keys are as they were.
func TestApplyThenPlanIsEmpty(t *testing.T) {
	for _, layoutName := range sitetest.Layouts() {
		t.Run(layoutName, func(t *testing.T) {
			t.Parallel()
			c := ready(t, layoutName)
			settings, err := config.NewCluster(c.Job().Inventory)
			must(t, err)
			var items, leaves []layout.Item
			for _, name := range settings.Members {
				h, err := settings.Host(name)
				must(t, err)
				w := layout.For(h)
				for _, it := range w.Items {
					if _, err := os.Lstat(it.Path); err != nil {
						continue
					}
					// A key that cannot be made again stops the run unless it is simply absent.
					precious := it.Kind == layout.CAKey || (it.Kind == layout.Shared && plan.Format(w.Layout, &it).Irreplaceable())
					it.Unless = precious || it.Kind == layout.Link || it.Kind == layout.Shared
					if items = append(items, it); it.Kind == layout.Leaf {
						leaves = append(leaves, it)
					}
				}
			}
			caKey := filepath.Join(c.CADir, settings.Layout.CAs[0].Key)
			original := c.Snapshot()[caKey]

			rapid.Check(t, func(t *rapid.T) {
				c.T = t
				for range rapid.IntRange(1, 8).Draw(t, "damages") {
					it := items[rapid.IntRange(0, len(items)-1).Draw(t, "item")]
					donor := leaves[rapid.IntRange(0, len(leaves)-1).Draw(t, "donor")]
					switch {
					case it.KeyPath != "" && rapid.Bool().Draw(t, "key"):
						damage(t, it.KeyPath, donor.KeyPath, false)
					case it.Kind == layout.Trust:
						damage(t, it.Path, donor.KeyPath, false) // Another certificate here would be another CA.
					default:
						damage(t, it.Path, donor.Path, it.Unless)
					}
				}
				c.HostVars["a"]["pki_extra_sans"] = rapid.SliceOfN(rapid.SampledFrom([]string{"x.example", "y.example", "127.0.0.9"}), 0, 3).Draw(t, "names")

				job := c.Job()
				job.Check = true
				preview, err := sitetest.Try(site.Site, job)
				must(t, err)
				if done := c.Changes(c.Site()); !slices.Equal(done, c.Changes(preview)) {
					t.Fatalf("check mode said %q, the run did %q", c.Changes(preview), done)
				}
				c.Settled()
				for _, it := range leaves {
					pair, err := tls.LoadX509KeyPair(it.Path, it.KeyPath)
					must(t, err)
					file, err := os.ReadFile(filepath.Join(c.CADir, settings.Layout.CA(it.CA).Cert))
					must(t, err)
					cas, err := pki.ParseCerts(file)
					must(t, err)
					must(t, pair.Leaf.CheckSignatureFrom(cas[0]))
				}
				if c.Snapshot()[caKey] != original {
					t.Fatalf("%s changed", caKey)
				}
			})
		})
	}
}
