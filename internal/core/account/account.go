// Package account names a host's users by their numbers.
package account

// An Owner is a numeric user and group. A GID of -1 is any group.
type Owner struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
}
