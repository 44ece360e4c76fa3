package backup

import (
	"os"
	"slices"
	"strconv"

	"filippo.io/age"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/plan"
)

// tagType is that of a stanza in age's header which says whose backup a file is, for one that the CA host cannot open. age passes over it.
const tagType = "certwright"

// lineage returns what tells the directory, and its generations, from others. Another tool's folder is known by its CAs.
func (s *Snapshot) lineage() *plan.View {
	dir, err := store.FromFiles("", s.files)
	if err != nil {
		return &plan.View{ID: "unknown"}
	}
	id := []byte(dir.State.ID)
	if !dir.Has(cadir.StateFile) {
		id = nil
		for _, ca := range dir.Layout.CAs {
			id = append(id, s.files[ca.Cert].Data...)
		}
	}
	return &plan.View{ID: plan.Sum(id)[:32], Generation: dir.State.Generation, Marks: dir.State.Marks}
}

// A tagger is a recipient that also writes the tag.
type tagger struct {
	age.Recipient
	tag *age.Stanza
}

func (t tagger) WrapWithLabels(key []byte) (stanzas []*age.Stanza, labels []string, err error) {
	if labelled, ok := t.Recipient.(age.RecipientWithLabels); ok {
		stanzas, labels, err = labelled.WrapWithLabels(key)
	} else {
		stanzas, err = t.Wrap(key)
	}
	return append(stanzas, t.tag), labels, err
}

// tagged adds the tag, except to a passphrase, whose stanza must stand alone.
func (s *Snapshot) tagged(to []age.Recipient) []age.Recipient {
	if len(to) == 0 {
		return to
	}
	if _, alone := to[0].(*age.ScryptRecipient); alone {
		return to
	}
	v := s.lineage()
	tag := &age.Stanza{Type: tagType, Args: []string{v.ID, strconv.Itoa(v.Generation), "m" + v.Mark(), strconv.FormatInt(s.ledger.Size, 10), s.ledger.Sum(s.ledger.Size)}}
	return slices.Concat([]age.Recipient{tagger{to[0], tag}}, to[1:])
}

// A tagReader is an identity that opens nothing, and notes the tag.
type tagReader struct {
	found plan.Have
	// size and sum are the ledger's.
	size int64
	sum  string
}

func (t *tagReader) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	for _, s := range stanzas {
		if s.Type == tagType && len(s.Args) == 5 {
			generation, _ := strconv.Atoi(s.Args[1])
			t.found = plan.Have{StoreID: s.Args[0], Generation: generation, Mark: s.Args[2][1:]}
			t.size, _ = strconv.ParseInt(s.Args[3], 10, 64) // With a wrong size, the sum does not fit.
			t.sum = s.Args[4]
		}
	}
	return nil, age.ErrIncorrectIdentity
}

// Supersedes reports whether the file is a backup of the same directory, and has no generation and no line of the ledger that s lacks.
func (s *Snapshot) Supersedes(path string, with ...age.Identity) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	tag := &tagReader{}
	if old, err := Open(file, append([]age.Identity{tag}, with...)...); err == nil {
		defer old.Close()
		v := old.lineage()
		tag.found = plan.Have{StoreID: v.ID, Generation: v.Generation, Mark: v.Mark()}
		tag.size, tag.sum = old.ledger.Size, old.ledger.Sum(old.ledger.Size)
	}
	own := s.lineage()
	return tag.found.StoreID == own.ID && !own.Behind(&tag.found) && tag.sum != "" && s.ledger.Sum(tag.size) == tag.sum
}
