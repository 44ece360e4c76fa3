package helm

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

const policyKind = "PodSecurityPolicy"

var documentStart = regexp.MustCompile(`(?m)^---([ \t\r].*)?$`)

// withoutPolicies returns a manifest without its PodSecurityPolicies, and their names.
// Documents are parsed, not searched: a role or a comment may name the kind too. All
// other documents keep their bytes.
func withoutPolicies(manifest string) (rest string, names []string) {
	var kept strings.Builder
	start := 0
	for _, next := range append(documentStart.FindAllStringIndex(manifest, -1), []int{len(manifest)}) {
		document, found := documentWithoutPolicies(manifest[start:next[0]])
		kept.WriteString(document)
		names, start = append(names, found...), next[0]
	}
	return kept.String(), names
}

func documentWithoutPolicies(document string) (rest string, names []string) {
	var object map[string]any
	if !strings.Contains(document, policyKind) || yaml.Unmarshal([]byte(document), &object) != nil {
		return document, nil
	}
	isPolicy := func(item any) bool {
		group, _, _ := strings.Cut(text(item, "apiVersion"), "/")
		if text(item, "kind") != policyKind || group != "policy" && group != "extensions" {
			return false
		}
		names = append(names, text(item, "metadata", "name"))
		return true
	}
	if isPolicy(object) {
		return "", names
	}
	items, _ := object["items"].([]any) // A list may hold policies among other things.
	if object["items"] = slices.DeleteFunc(items, isPolicy); len(names) == 0 {
		return document, nil
	}
	list, err := yaml.Marshal(object)
	if err != nil {
		return document, names
	}
	return "---\n" + string(list), names
}

// text follows keys through decoded JSON, and returns "" where they lead to no string.
func text(value any, keys ...string) string {
	object, _ := value.(map[string]any)
	s, _, _ := unstructured.NestedString(object, keys...)
	return s
}
