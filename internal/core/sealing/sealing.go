// Package sealing says how a backup is encrypted: with age, to a passphrase or to public keys.
package sealing

import (
	"errors"
	"strings"

	"filippo.io/age"
)

// scrypt takes 2^(n+10) bytes. 128 MiB fits on a small CA host, and the age command chooses 256.
const (
	workFactor    = 17
	maxWorkFactor = 20
)

// Recipients returns what a backup is encrypted to: the keys or, if there are none, the passphrase.
func Recipients(passphrase string, keys []string) ([]age.Recipient, error) {
	if len(keys) > 0 {
		to, err := age.ParseRecipients(strings.NewReader(strings.Join(keys, "\n")))
		if err != nil {
			// The parser's message may quote a secret key that was given by mistake.
			return nil, errors.New("a recipient is a public key that starts with age1, as age-keygen -y prints it")
		}
		return to, nil
	}
	recipient, err := age.NewScryptRecipient(passphrase)
	if err != nil {
		return nil, err
	}
	recipient.SetWorkFactor(workFactor)
	return []age.Recipient{recipient}, nil
}

// Identity returns what opens a backup that has this passphrase.
func Identity(passphrase string) (age.Identity, error) {
	identity, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return nil, err
	}
	identity.SetMaxWorkFactor(maxWorkFactor)
	return identity, nil
}
