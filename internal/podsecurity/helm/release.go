// Package helm finds the Helm 3 releases whose stored manifests hold a PodSecurityPolicy,
// says how to upgrade them, and repairs those that can no longer be upgraded. It reads
// Helm's records itself and does not link Helm. A release's values may be secret, and
// are never shown.
package helm

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certwright/certwright/internal/sys/kubeapi"
)

const maxReleaseSize = 64 << 20

// A Release is one that still holds a PodSecurityPolicy.
type Release struct {
	Name, Namespace string
	Chart, Version  string
	// Policies are the names of its PodSecurityPolicies, and Switches the values that turn them on.
	Policies, Switches []string
	// Unreadable says why its record could not be decoded. It may or may not hold a policy.
	Unreadable string
	// Pending is true while Helm is at work on it, or after Helm was interrupted.
	Pending bool
	// Store is the kind of object that holds its records.
	Store kubeapi.Resource

	// records name the revisions that Helm would read next and that hold a policy, newest first.
	records    []string
	repository string
	subcharts  bool
}

// ID is "namespace/name".
func (r *Release) ID() string { return r.Namespace + "/" + r.Name }

// A record is the Secret or ConfigMap of one revision.
type record struct {
	metav1.ObjectMeta `json:"metadata"`
	Data              struct {
		Release string `json:"release"`
	} `json:"data"`
}

type (
	// A revision is the part of Helm's JSON that matters here.
	revision struct {
		Chart    chart          `json:"chart"`
		Config   map[string]any `json:"config"`
		Manifest string         `json:"manifest"`
		Hooks    []struct {
			Manifest string `json:"manifest"`
		} `json:"hooks"`
	}
	chart struct {
		Metadata  map[string]any `json:"metadata"`
		Values    map[string]any `json:"values"`
		Schema    []byte         `json:"schema"`
		Templates []file         `json:"templates"`
		Files     []file         `json:"files"`
	}
	file struct {
		Name string `json:"name"`
		Data []byte `json:"data"`
	}
)

// Stores lists where Helm keeps releases inside a cluster.
func Stores() []kubeapi.Resource { return []kubeapi.Resource{kubeapi.Secrets, kubeapi.ConfigMaps} }

// Find lists the releases that hold a policy, in the order of their IDs, and says when any release was last upgraded.
func Find(ctx context.Context, c *kubeapi.Client) (releases []*Release, upgraded time.Time, err error) {
	type seen struct {
		number  int
		pending bool
		holder  *Release
	}
	// An upgrade reads the deployed revision or, without one, the newest. An uninstall reads the newest.
	newest, deployed := map[string]seen{}, map[string]seen{}
	for _, store := range Stores() {
		identify := func(r *record) (key string, number int) {
			number, _ = strconv.Atoi(r.Labels["version"]) // Without one it is no record of Helm's, and loses below.
			return r.Namespace + "/" + r.Labels["name"] + " " + store.Name, number
		}
		read := func(r *record) {
			key, number := identify(r)
			status := r.Labels["status"]
			if number > 1 && r.CreationTimestamp.After(upgraded) {
				upgraded = r.CreationTimestamp.Time
			}
			s := seen{number: number, pending: !slices.Contains([]string{"deployed", "failed", "uninstalled", "superseded"}, status)}
			if status != "uninstalled" {
				s.holder = inspect(store, r)
			}
			if number > newest[key].number {
				newest[key] = s
			}
			if status == "deployed" && number > deployed[key].number {
				deployed[key] = s
			}
		}
		// A record may be a megabyte, so pages are small.
		if err := kubeapi.Each(ctx, c, store, kubeapi.Filter{Labels: "owner=helm,status!=superseded", PageSize: 20}, read); err != nil {
			return nil, upgraded, err
		}
		// A superseded revision is the newest once its successor's record was deleted.
		orphans := map[string]*record{}
		err := kubeapi.Each(ctx, c, store, kubeapi.Filter{Labels: "owner=helm,status=superseded", MetadataOnly: true}, func(r *record) {
			if key, number := identify(r); number > newest[key].number {
				newest[key], orphans[key] = seen{number: number - 1}, r
			}
		})
		for _, r := range orphans {
			err = cmp.Or(err, kubeapi.Each(ctx, c, store, kubeapi.Filter{Namespace: r.Namespace, Fields: "metadata.name=" + r.Name}, read))
		}
		if err != nil {
			return nil, upgraded, err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(newest)) {
		last, live := newest[key].holder, deployed[key].holder
		if r := cmp.Or(live, last); r != nil {
			if last != nil && last != r {
				r.records = slices.Concat(last.records, r.records)
			}
			r.Pending = newest[key].pending
			releases = append(releases, r)
		}
	}
	return releases, upgraded, nil
}

// inspect returns nil for a revision that is known to hold no policy.
func inspect(store kubeapi.Resource, r *record) *Release {
	release := &Release{Name: r.Labels["name"], Namespace: r.Namespace, Store: store, records: []string{r.Name}}
	var rev revision
	if err := decode(store, r.Data.Release, &rev); err != nil {
		release.Unreadable = fmt.Sprintf("%s/%s is not a Helm 3 record: %v", store.Name, r.Name, err)
		return release
	}
	_, release.Policies = withoutPolicies(rev.Manifest)
	for _, hook := range rev.Hooks {
		_, names := withoutPolicies(hook.Manifest)
		release.Policies = append(release.Policies, names...)
	}
	if len(release.Policies) == 0 {
		return nil
	}
	release.describe(&rev)
	return release
}

// decode undoes base64(gzip(JSON)) and, for a Secret, the API's own base64 around it.
func decode(store kubeapi.Resource, data string, into any) error {
	var in io.Reader = bytes.NewBufferString(data)
	if store == kubeapi.Secrets {
		in = base64.NewDecoder(base64.StdEncoding, in)
	}
	raw, err := io.ReadAll(base64.NewDecoder(base64.StdEncoding, in))
	if err != nil {
		return err
	}
	in = bytes.NewReader(raw)
	if zipped, err := gzip.NewReader(bytes.NewReader(raw)); err == nil {
		in = zipped
	}
	decoder := json.NewDecoder(io.LimitReader(in, maxReleaseSize))
	decoder.UseNumber()
	if decoder.Decode(into) != nil {
		return fmt.Errorf("its content is damaged, or larger than %d MB", maxReleaseSize>>20)
	}
	return nil
}

func encode(store kubeapi.Resource, value any) (string, error) {
	var b bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&b, gzip.BestCompression) // The level is valid.
	if err := cmp.Or(json.NewEncoder(zipped).Encode(value), zipped.Close()); err != nil {
		return "", err
	}
	data := base64.StdEncoding.EncodeToString(b.Bytes())
	if store == kubeapi.Secrets {
		data = base64.StdEncoding.EncodeToString([]byte(data))
	}
	return data, nil
}
