// Package authority makes the CA host's decisions. It makes, imports, adopts, renews and rotates
// CAs and shared secrets, and answers the hosts' requests. It creates a CA or a secret only when
// nothing shows that one exists, and takes nothing from a request but a public key.
//
// Each call from the controller is one transaction on the store:
//
//   - [Describe] reads the directory, in describe.go.
//   - [Sign] serves a batch of hosts, in batch.go. It goes through material.go (adopt.go, cas.go,
//     signers.go, secrets.go), then meet.go, then serve.go.
//   - [Take] does one step of a rotation, in rotate.go.
//   - [RevokeIn] revokes, in revoke.go.
//
// The signatures themselves are made in the package sign.
package authority
