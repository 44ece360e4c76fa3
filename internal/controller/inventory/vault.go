package inventory

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

const vaultHeader = "$ANSIBLE_VAULT;"

// A vault opens what ansible-vault encrypted, each text once.
type vault struct {
	passwords []string
	opened    map[string]func() (string, error)
}

func newVault(passwords []string) *vault {
	return &vault{passwords: passwords, opened: map[string]func() (string, error){}}
}

// ReadVaultPassword reads a file as Ansible's --vault-password-file does, but never runs it.
func ReadVaultPassword(path string) (string, error) {
	text, err := readText(path)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		// What was given as the path may be the password itself.
		return "", fmt.Errorf("cannot read the vault password file: %w; give the file's path, not its content", failed.Err)
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the vault password: %w", err)
	}
	if info, err := os.Stat(path); err == nil && info.Mode()&0o111 != 0 && strings.HasPrefix(text, "#!") {
		return "", fmt.Errorf("the vault password file %s is a script, which only Ansible runs; add --via-ansible, or give its output, as in --vault-password-file <(%[1]s)", path)
	}
	return strings.TrimSpace(text), nil
}

func (v *vault) open(text string) (string, error) {
	if v.opened[text] == nil {
		plain, err := v.decrypt(text)
		v.opened[text] = func() (string, error) { return plain, err }
	}
	return v.opened[text]()
}

// decrypt reads formats 1.1 and 1.2: a header line, then in hex the salt, the HMAC and
// the AES-256-CTR ciphertext, each itself a line of hex.
func (v *vault) decrypt(text string) (string, error) {
	if len(v.passwords) == 0 {
		return "", errors.New("it is encrypted with ansible-vault; give --vault-password-file, --vault-id or --ask-vault-pass")
	}
	damaged := errors.New("its ansible-vault text is damaged; encrypt it again")
	header, body, _ := strings.Cut(strings.TrimSpace(text), "\n")
	outer, err := hex.DecodeString(strings.Join(strings.Fields(body), ""))
	lines := strings.Split(string(outer), "\n")
	if err != nil || len(lines) != 3 || !strings.Contains(header, ";AES256") {
		return "", damaged
	}
	var parts [3][]byte
	for i := range parts {
		if parts[i], err = hex.DecodeString(lines[i]); err != nil {
			return "", damaged
		}
	}
	salt, sum, data := parts[0], parts[1], parts[2]
	for _, password := range v.passwords {
		keys, err := pbkdf2.Key(sha256.New, password, salt, 10_000, 32+32+aes.BlockSize)
		if err != nil {
			return "", damaged
		}
		mac := hmac.New(sha256.New, keys[32:64])
		if mac.Write(data); !hmac.Equal(mac.Sum(nil), sum) {
			continue
		}
		block, err := aes.NewCipher(keys[:32])
		if err != nil || len(data) == 0 {
			return "", damaged
		}
		cipher.NewCTR(block, keys[64:]).XORKeyStream(data, data)
		padding := min(int(data[len(data)-1]), len(data))
		return string(data[:len(data)-padding]), nil
	}
	return "", errors.New("no vault password that was given opens it; check the password")
}
