package backup

import (
	"os"
	"slices"
	"strconv"

	"filippo.io/age"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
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
	return &plan.View{ID: pki.Sum(id)[:32], Generation: dir.State.Generation, Marks: dir.State.Marks}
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
	if _, alone := to[0].(*age.ScryptRecipient); alone {
		return to
	}
	v := s.lineage()
	tag := &age.Stanza{Type: tagType, Args: []string{v.ID, strconv.Itoa(v.Generation), "m" + v.Mark(), strconv.FormatInt(s.ledger.Size, 10), s.ledger.Sum(s.ledger.Size)}}
	return slices.Concat([]age.Recipient{tagger{to[0], tag}}, to[1:])
}

// A tagReader is an identity that opens nothing, and notes the tag.
type tagReader struct{ cadir.Lineage }

func (t *tagReader) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	for _, s := range stanzas {
		if s.Type == tagType && len(s.Args) == 5 {
			t.ID, t.Mark, t.Sum = s.Args[0], s.Args[2][1:], s.Args[4]
			t.Generation, _ = strconv.Atoi(s.Args[1])
			t.Size, _ = strconv.ParseInt(s.Args[3], 10, 64) // With a wrong size, the sum does not fit.
		}
	}
	return nil, age.ErrIncorrectIdentity
}

// LineageOf returns that of the backup in a file, from its tag or its content. It is zero if neither can be read.
func LineageOf(path string, with ...age.Identity) cadir.Lineage {
	file, err := os.Open(path)
	if err != nil {
		return cadir.Lineage{}
	}
	defer file.Close()
	tag := &tagReader{}
	old, err := Open(file, append([]age.Identity{tag}, with...)...)
	if err != nil {
		return tag.Lineage
	}
	defer old.Close()
	v := old.lineage()
	return cadir.Lineage{ID: v.ID, Generation: v.Generation, Mark: v.Mark(), Size: old.ledger.Size, Sum: old.ledger.Sum(old.ledger.Size)}
}

// Supersedes reports whether another backup is of the same directory, and has no generation and no line of the ledger that s lacks.
func (s *Snapshot) Supersedes(old cadir.Lineage) bool {
	own := s.lineage()
	return old.ID == own.ID && !own.Behind(&plan.Have{StoreID: old.ID, Generation: old.Generation, Mark: old.Mark}) && old.Sum != "" && s.ledger.Sum(old.Size) == old.Sum
}
