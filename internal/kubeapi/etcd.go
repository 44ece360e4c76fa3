package kubeapi

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"time"
)

// Voters counts the members that an etcd cluster's quorum is reckoned from.
func (c *Client) Voters(ctx context.Context) (int, error) {
	type member struct{ IsLearner bool }
	var list struct{ Members []member }
	err := c.do(ctx, http.MethodPost, "/v3/cluster/member/list", "", struct{}{}, &list)
	return len(slices.DeleteFunc(list.Members, func(m member) bool { return m.IsLearner })), err
}

// A Scan is part of a walk through etcd.
type Scan struct {
	// Found are keys whose value starts with one of the prefixes.
	Found []string `json:"found,omitempty"`
	// Next is where to go on, and empty at the end.
	Next []byte `json:"next,omitempty"`
}

// Scan reads etcd's values from a key on, for about the given time or until some are found.
func (c *Client) Scan(ctx context.Context, prefixes []string, from []byte, limit time.Duration) (*Scan, error) {
	scan := &Scan{Next: from}
	if len(from) == 0 {
		scan.Next = []byte{0}
	}
	for end := time.Now().Add(limit); ; {
		var got struct {
			Kvs  []struct{ Key, Value []byte }
			More bool
		}
		// A range that ends at a zero byte has no end.
		if err := c.do(ctx, http.MethodPost, "/v3/kv/range", "", map[string]any{"key": scan.Next, "range_end": []byte{0}, "limit": 100}, &got); err != nil {
			return nil, err
		}
		for _, kv := range got.Kvs {
			if scan.Next = append(kv.Key[:len(kv.Key):len(kv.Key)], 0); slices.ContainsFunc(prefixes, func(p string) bool { return bytes.HasPrefix(kv.Value, []byte(p)) }) {
				scan.Found = append(scan.Found, string(kv.Key))
			}
		}
		if !got.More {
			scan.Next = nil
		}
		if !got.More || len(scan.Found) > 0 || time.Now().After(end) {
			return scan, nil
		}
	}
}
