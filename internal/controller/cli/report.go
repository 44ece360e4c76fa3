package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
)

const reportStatusHelp = `Exit status, as for a monitoring plugin: 0 fine; 1 warning; 2 critical; 3 could not tell.`

// reportFlags are the flags of the commands that print a report.
type reportFlags struct {
	format, output, warning, critical string
	all                               bool
}

func addReportFlags(flags *pflag.FlagSet) *reportFlags {
	f := &reportFlags{}
	flags.StringVar(&f.format, "format", "table", "`FORMAT` of the report: "+strings.Join(report.Formats(), ", "))
	flags.StringVarP(&f.output, "output", "o", "", "replace `FILE` with the report in one step, and print only the summary")
	flags.StringVarP(&f.warning, "warning", "w", "", "warn with this `TIME` left, as in 45d (default 30d)")
	flags.StringVarP(&f.critical, "critical", "c", "", "be critical with this `TIME` left (default 7d)")
	return f
}

func checkFormat(format string, formats ...string) error {
	if !slices.Contains(formats, format) {
		return Usagef("--format is %q; use one of %s", format, strings.Join(formats, ", "))
	}
	return nil
}

// check refuses wrong flags before any work is done.
func (f *reportFlags) check() (judge.Limits, error) {
	if err := checkFormat(f.format, report.Formats()...); err != nil {
		return judge.Limits{}, err
	}
	limits, err := judge.ParseLimits(f.warning, f.critical)
	if err != nil {
		return limits, usageError{err}
	}
	return limits, nil
}

// refused returns err, once a program that reads JSON has it as a report.
func (f *reportFlags) refused(env *Env, err error) error {
	if f.format != "json" || errors.As(err, new(usageError)) {
		return err
	}
	if failed := f.print(env, finding.Refused(err, time.Now())); !errors.As(failed, new(*ExitError)) {
		return errors.Join(err, failed)
	}
	return err
}

// print writes the report, and returns its status as an error.
func (f *reportFlags) print(env *Env, r *finding.Report) error {
	_, colour := terminal(env.Stdout)
	style := report.Style{All: f.all, Colour: colour && f.output == "" && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
	var text bytes.Buffer
	if err := report.Write(&text, r, f.format, style); err != nil {
		return err
	}
	if f.output != "" {
		notice, err := report.Save(f.output, text.Bytes(), r.Time)
		if err != nil {
			return err
		}
		env.warn(notice)
		text.Reset()
		fmt.Fprintln(&text, r.Summary())
	}
	if _, err := text.WriteTo(env.Stdout); err != nil || r.Status == finding.OK {
		return err
	}
	return &ExitError{Status: r.Status.ExitStatus()}
}
