package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/kubeapi"
	"github.com/certwright/certwright/internal/sys/listener"
	"github.com/certwright/certwright/internal/sys/proc"
)

func oldPods(ctx context.Context, o wire.OldPods, _ *machine, client *kubeapi.Client) ([]wire.Pod, error) {
	return client.Pods(ctx, "", func(p wire.Pod) bool { return p.Predates(o.Before) })
}

func siblings(ctx context.Context, s wire.Siblings, _ *machine, client *kubeapi.Client) (pods []wire.Pod, err error) {
	listed := map[string]bool{}
	for _, p := range s.Of {
		if listed[p.Namespace] {
			continue
		}
		some, err := client.Pods(ctx, p.Namespace, func(p wire.Pod) bool { return slices.ContainsFunc(s.Of, p.Sibling) })
		if err != nil {
			return nil, err
		}
		listed[p.Namespace], pods = true, append(pods, some...)
	}
	return pods, nil
}

func evict(ctx context.Context, e wire.Evict, _ *machine, client *kubeapi.Client) (map[string]string, error) {
	refusals := map[string]string{}
	for _, p := range e.Pods {
		if err := client.Evict(ctx, p); kubeapi.Status(err) != 0 {
			refusals[p.UID] = err.Error()
		} else if err != nil {
			return nil, err
		}
	}
	return refusals, nil
}

func tokens(_ context.Context, _ wire.Tokens, m *machine) (map[string]int, error) {
	root := m.Want.Outside("/var/lib/kubelet")
	for _, p := range proc.Running(layout.ServiceKubelet, m.Want.FilesOf(layout.ServiceKubelet)) {
		root = cmp.Or(p.Flag("root-dir"), root)
	}
	if _, err := os.ReadDir(root + "/pods"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read its pods' tokens: %w", err)
	}
	signers := map[string]int{}
	// ..data is the link to a volume's present content.
	volumes, _ := filepath.Glob(root + "/pods/*/volumes/kubernetes.io~projected/*/..data") // The pattern is sound.
	for _, volume := range volumes {
		// A pod may end at any moment, and its files with it.
		_ = filepath.WalkDir(volume+"/", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				if key := kubeapi.SignerOf(string(listener.Read(path))); key != "" {
					signers[key]++
				}
			}
			return nil
		})
	}
	return signers, nil
}

func staleTokens(ctx context.Context, _ wire.StaleTokens, _ *machine, client *kubeapi.Client) (float64, error) {
	return client.Metric(ctx, "serviceaccount_stale_tokens_total")
}
