package plan_test

import (
	"fmt"
	"io/fs"
	"slices"
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

func TestEachReasonForALeaf(t *testing.T) {
	pair := func(reason string, key pki.KeyType) string {
		return fmt.Sprintf("replace server.crt %s; replace server.key %[1]s; new %s", reason, key)
	}
	left := func(d time.Duration) func(*scene) { return func(s *scene) { s.issue("server.crt", s.ca, d) } }
	const p256 = pki.ECDSAP256
	check(t, map[string]row{
		"no certificate":        {func(s *scene) { s.lose("server.crt") }, "create server.crt missing; replace server.key missing; new ecdsa-p256"},
		"no key":                {func(s *scene) { s.lose("server.key") }, "replace server.crt missing; create server.key missing; new ecdsa-p256"},
		"neither":               {func(s *scene) { s.lose("server.crt"); s.lose("server.key") }, "create server.crt missing; create server.key missing; new rsa-2048"},
		"a damaged certificate": {func(s *scene) { s.file("server.crt").Damage = "cut" }, pair("unreadable", p256)},
		"a damaged key":         {func(s *scene) { s.file("server.key").KeyID = "" }, pair("unreadable", p256)},
		"a CA of the same name": {func(s *scene) { s.issue("server.crt", newCA(pki.Year), 89*pki.Day) }, pair("issuer", p256)},
		"another key":           {func(s *scene) { s.file("server.key").KeyID = "other" }, pair("key_mismatch", p256)},
		"a revoked serial":      {func(s *scene) { s.revoke("server.crt") }, pair("revoked", p256)},
		"a revoked key":         {func(s *scene) { s.View.Revoked.Add("other", "1", s.file("server.key").KeyID) }, pair("revoked", p256)},
		"another CA's serial":   {func(s *scene) { s.View.Revoked.Add("other", pki.Serial(s.file("server.crt").Cert()), "") }, ""},
		"past its end":          {left(-time.Second), pair("expired", p256)},
		"before its start":      {left(91 * pki.Day), pair("not_yet_valid", p256)},
		"a third left":          {left(30 * pki.Day), pair("expiring", p256)},
		"a second more":         {left(30*pki.Day + time.Second), ""},
		"an earlier renewal":    {func(s *scene) { s.server().RenewBefore = 89 * pki.Day }, pair("expiring", p256)},
		"a later renewal":       {func(s *scene) { left(2 * pki.Day)(s); s.server().RenewBefore = pki.Day }, ""},
		"a window too long":     {func(s *scene) { s.server().RenewBefore = 90 * pki.Day }, pair("expiring", p256) + "; warning server.crt"},
		"another key type":      {func(s *scene) { s.server().KeyType = pki.ECDSAP384 }, pair("key_type", pki.ECDSAP384)},
		"a weak key":            {func(s *scene) { s.file("server.key").KeyType = "rsa-1024" }, pair("key_type", p256)},
		"force":                 {func(s *scene) { s.Force = true }, pair("forced", p256)},
		"a shorter default":     {func(s *scene) { s.server().ValidFor = 44 * pki.Day }, ""},
		"a shorter lifetime":    {func(s *scene) { s.server().ValidFor, s.server().ValidForStated = 44*pki.Day, true }, pair("content", p256)},
		"a little shorter":      {func(s *scene) { s.server().ValidFor, s.server().ValidForStated = 45*pki.Day, true }, ""},
		"a name more":           {func(s *scene) { s.server().Names = []string{"a.example", "b.example"} }, "replace server.crt names; same key"},
		"a name less":           {func(s *scene) { s.server().Names = nil }, "replace server.crt names; same key"},
		"an optional name":      {func(s *scene) { s.server().OptionalNames = []string{"b.example"} }, ""},
		"another common name":   {func(s *scene) { s.server().CommonName = "b" }, pair("subject", p256)},
		"another group":         {func(s *scene) { s.server().Groups = []string{"g"} }, pair("subject", p256)},
		"an accepted group":     {func(s *scene) { s.server().Groups, s.server().OtherGroups = []string{"g"}, [][]string{nil} }, ""},
		"another usage":         {func(s *scene) { s.server().Usage |= pki.ClientAuth }, "replace server.crt usage; same key"},
		"an adopted usage": {func(s *scene) {
			s.server().Usage, s.server().Adopted = pki.ClientAuth, pki.Serial(s.file("server.crt").Cert())
		}, ""},
		"it ends with its CA": {func(s *scene) {
			ending := newCA(10 * pki.Day)
			s.authority().Chain = plan.Certs{ending.Cert}
			s.issue("server.crt", ending, 20*pki.Day)
		}, "warning server.crt"},
		"a dropped CA's cross-certificate": {func(s *scene) {
			old, f := newCA(pki.Year), s.file("server.crt")
			s.authority().Retired, f.Certs = plan.Certs{old.Cert}, append(f.Certs, mt.Must(old.CrossSign(s.ca.Cert, now)))
		}, "replace server.crt content"},
		"a form that etcd cannot read": {func(s *scene) { s.file("server.key").Odd = true }, "replace server.crt content; replace server.key content"},
		"a key that may not be read":   {func(s *scene) { s.file("server.key").Denied = "no" }, "obstacle server.crt unreadable"},
	}, "server.crt")
}

func TestModesAndOwners(t *testing.T) {
	check(t, map[string]row{
		"a loose key": {func(s *scene) { s.file("server.key").Mode = 0o644 }, "chmod server.key mode"},
		"an accepted mode": {func(s *scene) {
			s.file("text").Mode, s.item("text").Access.OtherModes = 0o640, []fs.FileMode{0o640}
		}, ""},
		"another user":      {func(s *scene) { s.file("text").Owner.UID = 7 }, "chown text owner"},
		"another group":     {func(s *scene) { s.file("text").Owner.GID = 7 }, "chown text owner"},
		"an accepted owner": {func(s *scene) { s.file("text").Owner.UID, s.item("text").Access.OtherOwners = 7, []string{"7:0"} }, ""},
		"an unknown owner":  {func(s *scene) { s.item("text").Access.Owner = "nobody:" }, "chown text owner; obstacle text owner"},
		"without root":      {func(s *scene) { s.file("text").Owner.UID, s.Have.UID = 7, 7 }, "chown text owner; obstacle text owner"},
	})
}

func TestTrustFiles(t *testing.T) {
	other := newCA(pki.Year).Cert
	add := func(s *scene) { s.file("ca.crt").Certs = append(s.file("ca.crt").Certs, other) }
	check(t, map[string]row{
		"missing":                 {func(s *scene) { s.lose("ca.crt") }, "create ca.crt missing"},
		"damaged":                 {func(s *scene) { s.file("ca.crt").Certs, s.file("ca.crt").Damage = nil, "cut" }, "replace ca.crt unreadable"},
		"an unknown CA":           {func(s *scene) { s.file("ca.crt").Certs = plan.Certs{other} }, "conflict ca.crt issuer"},
		"an unknown CA beside it": {add, "conflict ca.crt issuer"},
		"leave to overwrite":      {func(s *scene) { s.file("ca.crt").Certs, s.Want.Host.Overwrite = plan.Certs{other}, true }, "replace ca.crt content"},
		"the next CA is lacking":  {func(s *scene) { s.authority().Also = plan.Certs{other} }, "replace ca.crt content"},
		"the next CA is there":    {func(s *scene) { s.authority().Also = plan.Certs{other}; add(s) }, ""},
		"the signer is not first": {func(s *scene) { s.authority().Also = plan.Certs{other}; add(s); slices.Reverse(s.file("ca.crt").Certs) }, "replace ca.crt content"},
		"a retired CA":            {func(s *scene) { s.authority().Retired = plan.Certs{other}; add(s) }, "replace ca.crt content"},
		"only the signer": {func(s *scene) {
			s.authority().Also, s.item("ca.crt").SignerOnly = plan.Certs{other}, true
			add(s)
		}, "replace ca.crt content"},
		"an unknown CA under the former name": {func(s *scene) {
			s.lose("ca.crt")
			s.item("ca.crt").Former, s.Have.Files["former"] = "former", &plan.File{Certs: plan.Certs{other}}
		}, "conflict ca.crt issuer"},
	}, "ca.crt")
}

func TestKeysAndSecrets(t *testing.T) {
	holds := func(path string, parts ...string) func(*scene) { return func(s *scene) { s.file(path).Parts = parts } }
	check(t, map[string]row{
		"no CA key":              {func(s *scene) { s.lose("ca.key") }, "create ca.key missing"},
		"an unknown CA key":      {holds("ca.key", "other"), "conflict ca.key content"},
		"a damaged CA key":       {func(s *scene) { s.file("ca.key").Damage = "cut" }, "obstacle ca.key unreadable"},
		"no secret":              {func(s *scene) { s.lose("sa.key") }, "create sa.key missing"},
		"a retired key":          {holds("sa.key", "new", "old"), "replace sa.key content"},
		"an unknown key as well": {holds("sa.key", "new", "other"), "conflict sa.key content"},
		"leave to overwrite":     {func(s *scene) { holds("sa.key", "other")(s); s.Want.Host.Overwrite = true }, "replace sa.key content"},
		"not in the directory":   {func(s *scene) { delete(s.View.Secrets, "sa") }, ""},
		"another token":          {holds("token", "other"), "replace token content"},
		"a damaged token":        {func(s *scene) { s.file("token").Damage = "cut" }, "replace token unreadable"},
		"not asked for":          {func(s *scene) { s.lose("sa.key"); s.Want.Layout.Secrets[0].OnRequest = true }, ""},
		"asked for":              {func(s *scene) { s.lose("sa.key"); s.Want.Layout.Secrets[0].OnRequest, s.View.Encrypt = true, true }, "create sa.key missing"},
	})
}

func TestKubeconfigs(t *testing.T) {
	// The kubelet has pointed its file at a pair of its own.
	kubelet := func(left time.Duration) func(*scene) {
		return func(s *scene) {
			s.issue("own.conf", s.ca, left)
			s.item("own.conf").Client.SelfRotating, s.file("own.conf").Client.CertPath = true, "current.pem"
		}
	}
	check(t, map[string]row{
		"missing":                {func(s *scene) { s.lose("own.conf") }, "create own.conf missing; new rsa-2048"},
		"expiring":               {func(s *scene) { s.issue("own.conf", s.ca, pki.Day) }, "replace own.conf expiring; new ecdsa-p256"},
		"another server":         {func(s *scene) { s.file("own.conf").Client.Server = "https://b" }, "replace own.conf content"},
		"another spelling":       {func(s *scene) { s.file("own.conf").Client.Server = "https://API/" }, ""},
		"another CA":             {func(s *scene) { s.file("own.conf").Client.CA = plan.Certs{newCA(pki.Year).Cert} }, "replace own.conf content"},
		"the host's CA file":     {func(s *scene) { s.file("own.conf").Client = &plan.Client{Server: "https://api", CAPath: "ca.crt"} }, ""},
		"another CA file":        {func(s *scene) { s.file("own.conf").Client.CAPath = "other.crt" }, "replace own.conf content"},
		"a kubelet's is due":     {kubelet(8 * pki.Day), ""},
		"a kubelet's is overdue": {kubelet(7 * pki.Day), "replace own.conf expiring; new ecdsa-p256"},
		"a kubelet's has gone":   {kubelet(-pki.Day), "replace own.conf expired; new ecdsa-p256"},
		"paths: missing":         {func(s *scene) { s.lose("paths.conf") }, "create paths.conf missing"},
		"paths: another key":     {func(s *scene) { s.file("paths.conf").Client.KeyPath = "other.key" }, "replace paths.conf content"},
		"an accepted server": {func(s *scene) {
			s.file("own.conf").Client.Server, s.item("own.conf").Client.OtherServers = "https://b", []string{"https://b"}
		}, ""},
	})
}

func TestTheOtherKinds(t *testing.T) {
	check(t, map[string]row{
		"no bare key":          {func(s *scene) { s.lose("bare.key") }, "create bare.key missing; new rsa-2048"},
		"a damaged bare key":   {func(s *scene) { s.file("bare.key").Damage = "cut" }, "replace bare.key unreadable; new rsa-2048"},
		"a bare key's new CA":  {func(s *scene) { s.lose("ca.crt") }, "create ca.crt missing; replace bare.key issuer; new rsa-2048"},
		"the same, if started": {func(s *scene) { s.lose("ca.crt"); s.Have.Started = true }, "create ca.crt missing"},
		"no link":              {func(s *scene) { s.lose("link") }, "create link missing"},
		"a file for a link":    {func(s *scene) { s.file("link").Link = "" }, ""},
		"a file that is outdated": {
			func(s *scene) { s.file("link").Link, s.server().Names = "", nil }, "replace server.crt names; same key; replace link content",
		},
		"no text":          {func(s *scene) { s.lose("text") }, "create text missing"},
		"another text":     {func(s *scene) { s.item("text").Content = "more" }, "replace text content"},
		"no list":          {func(s *scene) { s.lose("ca.crl") }, "create ca.crl missing"},
		"an older list":    {func(s *scene) { s.authority().CRLSum = "longer" }, "replace ca.crl revoked"},
		"a CA has no list": {func(s *scene) { s.lose("ca.crl"); s.authority().CRLSum = "" }, ""},
	})
}

func TestWhatAPlanLeavesAlone(t *testing.T) {
	lost := func(p layout.Presence, started bool) func(*scene) {
		return func(s *scene) { s.lose("text"); s.item("text").Presence, s.Have.Started = p, started }
	}
	wrong := func(p layout.Presence) func(*scene) {
		return func(s *scene) { s.item("text").Presence, s.item("text").Content = p, "more" }
	}
	check(t, map[string]row{
		"all is right":                 {func(*scene) {}, ""},
		"optional":                     {lost(layout.Optional, true), "create text missing"},
		"a seed":                       {lost(layout.Seed, false), "create text missing"},
		"a seed after the start":       {lost(layout.Seed, true), ""},
		"if present, and absent":       {lost(layout.IfPresent, false), ""},
		"if present, and wrong":        {wrong(layout.IfPresent), "replace text content"},
		"observed":                     {wrong(layout.Observed), ""},
		"an older directory":           {func(s *scene) { s.View.Generation = 1 }, "conflict host content"},
		"a copy that went its own way": {func(s *scene) { s.View.Marks, s.Have.Mark = []string{"1", "2"}, "other" }, "conflict host content"},
		"a newer directory":            {func(s *scene) { s.View.Generation = 3 }, ""},
		"another directory's count":    {func(s *scene) { s.View.ID, s.View.Generation = "other", 1 }, ""},
		"a started server's CA": {func(s *scene) {
			s.switchCA()
			s.item("ca.crt").Bootstrap, s.Have.Started = true, true
		}, "held ca.crt; warning ca.crt"},
		"a CA without its key, until its successor signs": {func(s *scene) {
			s.authority().Keyless, s.authority().Also, s.Force = true, plan.Certs{newCA(pki.Year).Cert}, true
		}, "replace ca.crt content; replace own.conf content"},
	})
}

func TestReloadsAndRestarts(t *testing.T) {
	left := func(id string, d time.Duration) func(*scene) { return func(s *scene) { s.issue(id, s.ca, d) } }
	due := left("server.crt", pki.Day)
	for name, c := range map[string]struct {
		change            func(*scene)
		reloads, restarts string
	}{
		"no change":             {func(*scene) {}, "[]", "[]"},
		"a mode":                {func(s *scene) { s.file("server.key").Mode = 0o644 }, "[]", "[]"},
		"a revocation list":     {func(s *scene) { s.lose("ca.crl") }, "[]", "[]"},
		"a renewal":             {due, "[etcd]", "[]"},
		"a new name":            {func(s *scene) { s.server().Names = nil }, "[etcd]", "[]"},
		"not visible":           {func(s *scene) { due(s); s.Have.Visible = []string{"api"} }, "[etcd]", "[etcd]"},
		"revoked":               {func(s *scene) { s.revoke("server.crt") }, "[]", "[etcd]"},
		"expired":               {left("server.crt", -time.Hour), "[]", "[etcd]"},
		"about to end":          {left("client.crt", 6*time.Minute), "[]", "[api]"},
		"it lasts just enough":  {left("client.crt", 6*time.Minute+time.Second), "[api]", "[]"},
		"another CA":            {func(s *scene) { s.issue("server.crt", newCA(pki.Year), 89*pki.Day) }, "[]", "[etcd]"},
		"a lost certificate":    {func(s *scene) { s.lose("server.crt") }, "[]", "[etcd]"},
		"a pair read only once": {func(s *scene) { due(s); s.item("server.crt").Reloads = 0 }, "[]", "[etcd]"},
		"a secret as well":      {func(s *scene) { s.Force = true; s.lose("sa.key") }, "[etcd]", "[api kubelet]"},
		"a CA as well":          {func(s *scene) { due(s); s.lose("ca.crt") }, "[]", "[api etcd]"},
		"a rotation's switch":   {(*scene).switchCA, "[]", "[api etcd kubelet manager]"},
		"a host that lost all":  {func(s *scene) { clear(s.Have.Files) }, "[]", "[api etcd kubelet manager]"},
		"a new host":            {func(s *scene) { s.Have = &plan.Have{} }, "[]", "[]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			s.Have.Visible = []string{"api", "etcd"}
			c.change(s)
			p := plan.Make(s.Input)
			if reloads, restarts := fmt.Sprint(p.Reloads()), fmt.Sprint(p.Restarts(s.Have)); reloads != c.reloads || restarts != c.restarts {
				t.Errorf("%s reload and %s restart, want %s and %s; the plan: %s", reloads, restarts, c.reloads, c.restarts, tell(p))
			}
		})
	}
}
