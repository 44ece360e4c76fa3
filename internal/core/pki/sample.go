package pki

import "crypto"

// A Rehearser is a key that must not be used in check mode, since it is far away.
type Rehearser interface {
	// StandIn returns the key that signs in its place, or nil outside check mode.
	StandIn() crypto.Signer
}

// IsSample reports whether what the key signs only shows what would be signed, and need not verify.
func IsSample(key crypto.Signer) bool {
	r, ok := key.(Rehearser)
	return ok && r.StandIn() != nil
}

func signer(key crypto.Signer) crypto.Signer {
	if IsSample(key) {
		return key.(Rehearser).StandIn()
	}
	return key
}
