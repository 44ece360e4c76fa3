package clusterca

import (
	"crypto/x509/pkix"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/certwright/certwright/internal/core/lazy"
)

// subject is the option of that name.
type subject struct {
	CommonName   string `json:"common_name" doc:"CN. Where the layout has several CAs, it goes before each one's usual name. The successor in a rotation also gets C(@) and the time."`
	Organization string `json:"organization" doc:"O."`
	Unit         string `json:"organizational_unit" doc:"OU."`
	Country      string `json:"country" doc:"C, as two capital letters. Quote C(NO), which YAML takes for false."`
	State        string `json:"state" doc:"ST, the state or province."`
	Locality     string `json:"locality" doc:"L, the town."`
}

var country = lazy.Regexp(`^([A-Z]{2})?$`)

func (s subject) name() (name pkix.Name, err error) {
	if !country().MatchString(s.Country) {
		return name, fmt.Errorf("subject: the country %.40q is not two capital letters, such as \"DE\"", s.Country)
	}
	field := func(text string) []string {
		// X.509 allows 64 characters.
		if utf8.RuneCountInString(text) > 64 || strings.ContainsFunc(text, unicode.IsControl) || strings.Contains(text, "{{") {
			err = fmt.Errorf("subject: %.100q is not one line of at most 64 characters, with templates filled in", text)
		}
		if text = strings.TrimSpace(text); text == "" {
			return nil
		}
		return []string{text}
	}
	name = pkix.Name{
		CommonName: strings.Join(field(s.CommonName), ""), Organization: field(s.Organization), OrganizationalUnit: field(s.Unit),
		Country: field(s.Country), Province: field(s.State), Locality: field(s.Locality),
	}
	return name, err
}
