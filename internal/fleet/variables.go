package fleet

// VariablePrefix starts the name of each of certwright's own inventory variables.
const VariablePrefix = "pki_"

// Variables lists the other inventory variables that an operation may read.
func Variables() []string {
	return []string{"ansible_host", "ansible_ssh_host", "ansible_connection"}
}
