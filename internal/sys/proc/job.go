package proc

import (
	"os"
	"path/filepath"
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
