package host

import (
	"slices"

	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/pki"
	"github.com/certwright/certwright/internal/plan"
	"github.com/certwright/certwright/internal/store"
)

// sizeLimit is the most that is read of an item's file.
func sizeLimit(it *layout.Item) int64 {
	if it.Kind == layout.CRL {
		return store.MaxListSize
	}
	return pki.MaxFileSize
}

// lists returns, by item ID, the revocation lists that may have entries which the CA directory lacks.
func (f *found) lists(view *plan.View, known []string) map[string][]byte {
	lists := map[string][]byte{}
	for i := range f.want.Items {
		it := &f.want.Items[i]
		file, ca := f.Files[it.Path], view.CAs[it.CA]
		if it.Kind == layout.CRL && file != nil && file.Sum != "" && !slices.Contains(known, store.ShortSum(file.Sum)) && (ca == nil || ca.CRLSum != file.Sum) {
			lists[it.ID] = f.data[it.Path]
		}
	}
	return lists
}
