package kubeconfig

// ParseEntries reads every cluster and then every user by itself, whether or not a context names it.
func ParseEntries(data []byte) ([]Config, error) {
	doc, err := load(data)
	if err != nil {
		return nil, err
	}
	var all []Config
	for _, cluster := range doc.entries("cluster") {
		all = append(all, Config{Cluster: text(cluster, "name")})
	}
	for _, user := range doc.entries("user") {
		all = append(all, Config{User: text(user, "name")})
	}
	for i := range all {
		if err := doc.fill(&all[i]); err != nil {
			return nil, err
		}
	}
	return all, nil
}
