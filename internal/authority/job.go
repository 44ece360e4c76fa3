package authority

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/certwright/certwright/internal/disk"
)

// JobMarker returns the environment variable that shows that this process is part of
// an AWX or ansible-runner job, or "".
func JobMarker() string {
	for _, name := range []string{"AWX_ISOLATED_DATA_DIR", "AWX_PRIVATE_DATA_DIR", "LAUNCHED_BY_RUNNER"} {
		if os.Getenv(name) != "" {
			return name
		}
	}
	return ""
}

// Workspaces returns the folders that a CI service clears after this job, by the variable that names each.
func Workspaces() map[string]string {
	names := []string{
		"CI_PROJECT_DIR", "GITHUB_WORKSPACE", "RUNNER_TEMP", "PIPELINE_WORKSPACE", "BITBUCKET_CLONE_DIR", "BUILDKITE_BUILD_CHECKOUT_PATH",
		"CIRCLE_WORKING_DIRECTORY", "CODEBUILD_SRC_DIR", "DRONE_WORKSPACE", "CI_WORKSPACE", "TRAVIS_BUILD_DIR",
	}
	if os.Getenv("JENKINS_URL") != "" {
		names = append(names, "WORKSPACE")
	}
	found := map[string]string{}
	for _, name := range names {
		if dir := os.Getenv(name); filepath.IsAbs(dir) {
			found[name] = dir
		}
	}
	return found
}

// ephemeral returns what shows that the directory may vanish with the job, or "".
func (o *CAOptions) ephemeral(dir string) string {
	if o.Persistent {
		return ""
	}
	workspaces := Workspaces()
	maps.Copy(workspaces, o.Workspaces)
	for _, name := range slices.Sorted(maps.Keys(workspaces)) {
		if rel, err := filepath.Rel(disk.Real(workspaces[name]), disk.Real(dir)); err == nil && filepath.IsLocal(rel) {
			return name
		}
	}
	return cmp.Or(o.Ephemeral, JobMarker())
}
