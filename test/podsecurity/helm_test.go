package podsecurity_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/pflag"
	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/kube"
	"helm.sh/helm/v3/pkg/strvals"

	"github.com/certwright/certwright/test/lab"
)

// TestMain lets the test binary be the helm program: Helm's own library behind the few
// flags that the tests and the product use.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "helm" {
		os.Exit(m.Run())
	}
	if err := helm(); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

// installHelm puts that program first on PATH, and returns its path.
func installHelm(t *testing.T, l *lab.Lab) string {
	self, err := os.Executable()
	path := l.Path("helm-bin/helm")
	if err := errors.Join(err, os.Mkdir(filepath.Dir(path), 0o700), os.Symlink(self, path)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(path)+":"+os.Getenv("PATH"))
	return path
}

func helm() error {
	flags := pflag.NewFlagSet("helm", pflag.ExitOnError)
	kubeconfig, namespace, version := flags.String("kubeconfig", "", ""), flags.String("namespace", "", ""), flags.String("version", "", "")
	reuse, settings := flags.Bool("reuse-values", false, ""), flags.StringArray("set", nil, "")
	if err := flags.Parse(os.Args[1:]); err != nil || flags.NArg() != 3 || *kubeconfig == "" {
		return errors.New("usage: helm install|upgrade NAME CHART --kubeconfig FILE [flags]")
	}
	values := map[string]any{}
	for _, setting := range *settings {
		if err := strvals.ParseInto(setting, values); err != nil {
			return err
		}
	}
	chart, err := loader.Load(flags.Arg(2))
	if err != nil {
		return err
	}
	if *version != "" && *version != chart.Metadata.Version {
		return fmt.Errorf("the chart is not version %s", *version)
	}
	config := &action.Configuration{}
	if err := config.Init(kube.GetConfig(*kubeconfig, "", *namespace), *namespace, os.Getenv("HELM_DRIVER"), func(string, ...any) {}); err != nil {
		return err
	}
	// Fetching the server's schema would take most of the time.
	if flags.Arg(0) == "install" {
		install := action.NewInstall(config)
		install.ReleaseName, install.Namespace, install.DisableOpenAPIValidation = flags.Arg(1), *namespace, true
		_, err = install.Run(chart, values)
		return err
	}
	upgrade := action.NewUpgrade(config)
	upgrade.Namespace, upgrade.ReuseValues, upgrade.DisableOpenAPIValidation = *namespace, *reuse, true
	_, err = upgrade.Run(flags.Arg(1), chart, values)
	return err
}
