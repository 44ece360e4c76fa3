package rancher

import (
	"fmt"
	"strconv"

	"github.com/certwright/certwright/internal/core/lazy"
)

// firstSound has, by minor version, the first patch release whose "certificate rotate-ca" can be
// relied on. Up to August 2024 it refuses the CAs that it is not asked to change. The releases of
// September 2024 empty the datastore's passwords, after which no server starts.
var firstSound = map[int]int{28: 15, 29: 10, 30: 6, 31: 2}

var release = lazy.Regexp(` version (v1\.(\d+)\.(\d+)\S*)`)

// CheckRelease takes what "k3s --version" prints, and refuses a release that cannot replace CAs.
// A build that names no release is taken to be new.
func CheckRelease(printed string) error {
	m := release().FindStringSubmatch(printed)
	if m == nil {
		return nil
	}
	minor, _ := strconv.Atoi(m[2]) // The pattern allows only digits.
	patch, _ := strconv.Atoi(m[3])
	if minor < 28 || patch < firstSound[minor] {
		return fmt.Errorf("the command \"certificate rotate-ca\" of %.40s would stop midway, or keep the servers from starting; "+
			"upgrade to v1.28.15, v1.29.10, v1.30.6, v1.31.2 or later", m[1])
	}
	return nil
}
