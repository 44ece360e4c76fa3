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
	"time"

	"github.com/certwright/certwright/internal/kubeapi"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/listener"
	"github.com/certwright/certwright/internal/proc"
)

// OldPods asks for the pods, of all namespaces, whose programs have run since before a time.
type OldPods struct {
	Before time.Time `json:"before"`
}

func (o OldPods) do(ctx context.Context, m *machine) (pods []kubeapi.Pod, err error) {
	err = m.withAPI(ctx, func(client *kubeapi.Client) (err error) {
		pods, err = client.Pods(ctx, "", func(p kubeapi.Pod) bool { return p.Predates(o.Before) })
		return err
	})
	return pods, err
}

// Siblings asks for all pods of the workloads that these are of.
type Siblings struct {
	Of []kubeapi.Pod `json:"of"`
}

func (s Siblings) do(ctx context.Context, m *machine) (pods []kubeapi.Pod, err error) {
	err = m.withAPI(ctx, func(client *kubeapi.Client) error {
		listed := map[string]bool{}
		for _, p := range s.Of {
			if listed[p.Namespace] {
				continue
			}
			some, err := client.Pods(ctx, p.Namespace, func(p kubeapi.Pod) bool { return slices.ContainsFunc(s.Of, p.Sibling) })
			if err != nil {
				return err
			}
			listed[p.Namespace], pods = true, append(pods, some...)
		}
		return nil
	})
	return pods, err
}

// Evict asks the API server to end pods. It answers with the reason for each that was refused, by its UID.
type Evict struct {
	Pods []kubeapi.Pod `json:"pods"`
}

func (e Evict) do(ctx context.Context, m *machine) (map[string]string, error) {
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

// Tokens asks which keys signed the tokens that this host's kubelet has given its pods. It
// answers with the number of tokens by key ID, and never with a token.
type Tokens struct{}

func (Tokens) do(_ context.Context, m *machine) (map[string]int, error) {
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

// StaleTokens asks how often this host's API server has been shown a token that its pod should have read anew.
type StaleTokens struct{}

func (StaleTokens) do(ctx context.Context, m *machine) (count float64, err error) {
	err = m.withAPI(ctx, func(client *kubeapi.Client) (err error) {
		count, err = client.Metric(ctx, "serviceaccount_stale_tokens_total")
		return err
	})
	return count, err
}
