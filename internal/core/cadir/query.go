package cadir

import "time"

// A Query selects entries of the ledger. An entry must fit all that is set.
type Query struct {
	// Valid selects the entries of certificates that have not expired, were not revoked, and whose CA was not dropped.
	Valid bool `json:"valid,omitempty"`
	// Revoked selects the revocations.
	Revoked bool `json:"revoked,omitempty"`
	// Hosts and Users together select the entries of any of them.
	Hosts []string  `json:"hosts,omitempty"`
	Users []string  `json:"users,omitempty"`
	Since time.Time `json:"since,omitzero"`
}

// A Verdict is what verifying a ledger found.
type Verdict struct {
	OK bool `json:"ok"`
	// Entries counts the lines, and Unchained those at the start that format 1 wrote without a hash.
	Entries   int `json:"entries"`
	Unchained int `json:"unchained"`
	// Head stands for all lines. It is empty unless OK is set.
	Head     string   `json:"head"`
	Problems []string `json:"problems"`
	Notes    []string `json:"notes"`
}

// A Lineage tells which directory a backup is of, and how far that had come.
type Lineage struct {
	ID         string `json:"id"`
	Generation int    `json:"generation"`
	Mark       string `json:"mark"`
	// Size and Sum are the ledger's.
	Size int64  `json:"size"`
	Sum  string `json:"sum"`
}
