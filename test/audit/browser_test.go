package audit_test

import (
	"bufio"
	"encoding/json"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/certwright/certwright/test/lab"
)

// A browser is one tab of a headless Chromium, driven through its debugging pipe.
type browser struct {
	t       *testing.T
	to      *os.File
	from    *bufio.Reader
	session string
	id      int
	// errors holds the page's exceptions and console errors, and requests the URLs that it asked for.
	errors, requests []string
}

type object = map[string]any

func newBrowser(t *testing.T, l *lab.Lab) *browser {
	commands, to, err := os.Pipe()
	check(t, err)
	from, answers, err := os.Pipe()
	check(t, err)
	cmd := l.Command(l.Tool("chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--remote-debugging-pipe",
		"--user-data-dir="+l.Path("chromium"), "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--hide-scrollbars")
	cmd.ExtraFiles = []*os.File{commands, answers}
	check(t, syscall.SetNonblock(int(commands.Fd()), false))
	kill, wait := l.Background(cmd)
	t.Cleanup(func() { kill(); wait() })
	check(t, answers.Close())
	check(t, from.SetReadDeadline(time.Now().Add(5*time.Minute)))

	b := &browser{t: t, to: to, from: bufio.NewReader(from)}
	target := b.call("Target.createTarget", object{"url": "about:blank"})["targetId"]
	b.session = b.call("Target.attachToTarget", object{"targetId": target, "flatten": true})["sessionId"].(string)
	for _, domain := range []string{"Runtime", "Log", "Network", "Page"} {
		b.call(domain+".enable", object{})
	}
	return b
}

type message struct {
	ID                    int
	Method                string
	Params, Result, Error object
}

func (b *browser) next() message {
	data, err := b.from.ReadBytes(0)
	check(b.t, err)
	var m message
	check(b.t, json.Unmarshal(data[:len(data)-1], &m))
	switch m.Method {
	case "Runtime.exceptionThrown", "Log.entryAdded":
		b.errors = append(b.errors, string(data))
	case "Network.requestWillBeSent":
		b.requests = append(b.requests, m.Params["request"].(object)["url"].(string))
	}
	return m
}

func (b *browser) call(method string, params object) object {
	b.t.Helper()
	b.id++
	request := object{"id": b.id, "method": method, "params": params}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	data, _ := json.Marshal(request)
	_, err := b.to.Write(append(data, 0))
	check(b.t, err)
	for {
		if m := b.next(); m.ID == b.id && m.Error != nil {
			b.t.Fatalf("%s: %v", method, m.Error)
		} else if m.ID == b.id {
			return m.Result
		}
	}
}

func (b *browser) open(path, scheme string, width, height int) {
	b.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
	b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
	b.call("Page.navigate", object{"url": "file://" + path})
	b.eval(`new Promise(done => document.readyState == "complete" ? done() : addEventListener("load", done)).then(() => 0)`)
}

func (b *browser) eval(script string) any {
	b.t.Helper()
	answer := b.call("Runtime.evaluate", object{"expression": script, "returnByValue": true, "awaitPromise": true})
	if answer["exceptionDetails"] != nil {
		b.t.Fatalf("%s: %v", script, answer["exceptionDetails"])
	}
	return answer["result"].(object)["value"]
}

// click presses the mouse on an element, so that one which is hidden or covered is missed.
func (b *browser) click(selector string) {
	b.t.Helper()
	at := b.eval(`{const e = document.querySelector("` + selector + `"); e.scrollIntoView({block: "center"});
		const r = e.getBoundingClientRect(); [r.x + r.width / 2, r.y + r.height / 2]}`).([]any)
	for _, event := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", object{"type": event, "x": at[0], "y": at[1], "button": "left", "clickCount": 1})
	}
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return b.eval(`document.querySelector("` + selector + `").innerText`).(string)
}

// screenshot saves a picture in the folder that AUDIT_SCREENSHOTS names, if that is set.
func (b *browser) screenshot(name string) {
	dir := os.Getenv("AUDIT_SCREENSHOTS")
	if dir == "" {
		return
	}
	data, _ := json.Marshal(b.call("Page.captureScreenshot", object{})["data"])
	var png []byte
	check(b.t, json.Unmarshal(data, &png))
	check(b.t, os.WriteFile(dir+"/"+name+".png", png, 0o644))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
