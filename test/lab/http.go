package lab

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// Request makes one HTTPS request on a new connection and returns the body of the answer.
// Any status but 2xx is an error. Headers are given as name, value, name, value.
func (c Credentials) Request(method, url, body string, headers ...string) (string, error) {
	config, err := c.TLS()
	if err != nil {
		return "", err
	}
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	for i := 0; i+1 < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	client := &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, url, response.Status, answer)
	}
	return string(answer), err
}

func (c Credentials) answers(url string) func() error {
	return func() error {
		_, err := c.Request(http.MethodGet, url, "")
		return err
	}
}
