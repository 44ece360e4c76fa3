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

func oldPods(ctx context.Context, o wire.OldPods, m *machine) (pods []wire.Pod, err error) {
	err = m.withAPI(ctx, func(client *kubeapi.Client) (err error) {
		pods, err = client.Pods(ctx, "", func(p wire.Pod) bool { return p.Predates(o.Before) })
		return err
	})
	return pods, err
}

func siblings(ctx context.Context, s wire.Siblings, m *machine) (pods []wire.Pod, err error) {
	err = m.withAPI(ctx, func(client *kubeapi.Client) error {
		listed := map[string]bool{}
		for _, p := range s.Of {
			if listed[p.Namespace] {
				continue
			}
			some, err := client.Pods(ctx, p.Namespace, func(p wire.Pod) bool { return slices.ContainsFunc(s.Of, p.Sibling) })
			if err != nil {
				return err
			}
			listed[p.Namespace], pods = true, append(pods, some...)
		}
		return nil
	})
	return pods, err
}

func evict(ctx context.Context, e wire.Evict, m *machine) (map[string]string, error) {
	refusals := map[string]string{}
	return refusals, m.withAPI(ctx, func(client *kubeapi.Client) error {
		for _, p := range e.Pods {
			if err := client.Evict(ctx, p); kubeapi.Status(err) != 0 {
				refusals[p.UID] = err.Error()
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

func tokens(_ context.Context, _ wire.Tokens, m *machine) (map[string]int, error) {
	root := m.Want.Outside("/var/lib/kubelet")
	for _, p := range proc.Running(layout.ServiceKubelet, m.Want.FilesOf(layout.ServiceKubelet)) {
		root = cmp.Or(p.Flag("--root-dir"), root)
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

func staleTokens(ctx context.Context, _ wire.StaleTokens, m *machine) (count float64, err error) {
	err = m.withAPI(ctx, func(client *kubeapi.Client) (err error) {
		count, err = client.Metric(ctx, "serviceaccount_stale_tokens_total")
		return err
	})
	return count, err
}
