package cli

// Commands returns the commands of the certwright binary, in the order of its help.
// Each has a file of its own in this package.
func Commands() []Command {
	return []Command{
		planCommand(),
		applyCommand(),
		renewCommand(),
		rotateCACommand(),
		rotateSecretsCommand(),
		auditCommand(),
		inspectCommand(),
		accessCommand(),
		revokeCommand(),
		undoCommand(),
		ledgerCommand(),
		backupCommand(),
		restoreCommand(),
		bridgeCommand(),
	}
}
