package migrate

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/heddle-io/heddle/internal/textfile"
)

var (
	// saveString matches a line in which a later field starts with "subcluster:".
	saveString = regexp.MustCompile(`(?m)^[^#\n]*[;,\t][ "]*[\w-]+:.*`)
	// saveCommand finds the argument in a line of a script, such as: yarn routeradmin -policy -s "..."
	saveCommand = regexp.MustCompile(`\s--?(?:s|save)\s+(?:"([^"]*)"|'([^']*)'|(\S+))`)
	lineEnd     = regexp.MustCompile(`\r\n?|\n`)
)

// readSaveStrings reads arguments of "routeradmin -policy --save", one a line.
func (im *importer) readSaveStrings(file File) error {
	saved := 0
	for i, line := range lineEnd.Split(string(file.Text), -1) {
		argument := saveArgument(line)
		if argument == "" {
			continue
		}
		at := place{file.Name, i + 1}
		queue, p, err := parseSaveString(at, argument)
		if err == nil {
			err = im.store(queue, p)
		}
		if err != nil {
			im.skip(at, "%v", err)
			continue
		}
		saved++
	}
	if saved == 0 {
		return fmt.Errorf("%s: no line is a policy that routeradmin would have saved", file.Name)
	}
	return nil
}

// saveArgument takes a line out of its command, and out of the quotes and empty cells that a spreadsheet
// adds. It is empty for a comment.
func saveArgument(line string) string {
	if strings.HasPrefix(strings.TrimLeft(line, " \t\""), "#") {
		return ""
	}
	if quoted := saveCommand.FindStringSubmatch(line); quoted != nil {
		line = strings.Join(quoted[1:], "")
	}
	if !strings.Contains(line, ";") {
		// A spreadsheet has put its own separator between the four fields.
		for row := range textfile.Rows([]byte(line)) {
			if row.Err == nil {
				line = strings.Join(row.Cells, ";")
			}
		}
	}
	return strings.Trim(strings.TrimRight(strings.ReplaceAll(line, `"`, ""), " \t,;"), " \t'\ufeff")
}

func parseSaveString(at place, argument string) (queue string, p policy, err error) {
	fields := strings.Split(argument, ";")
	if len(fields) != 4 {
		return "", p, fmt.Errorf("%.80q is not queue;router weights;amrm weights;headroomAlpha", argument)
	}
	p.at = at
	if p.router, err = parseSaveTable(fields[1]); err != nil {
		return "", p, fmt.Errorf("router weights: %w", err)
	}
	if p.split, err = parseSaveTable(fields[2]); err != nil {
		return "", p, fmt.Errorf("amrm weights: %w", err)
	}
	if p.alpha, err = parseAlpha(strings.Replace(fields[3], ",", ".", 1)); err != nil { // below 1, a comma can only be decimal
		return "", p, err
	}
	return strings.TrimSpace(fields[0]), p, p.checkSums()
}

func parseSaveTable(text string) (weights, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the table is empty")
	}
	table := weights{}
	for pair := range strings.SplitSeq(strings.TrimRight(text, ", "), ",") {
		subcluster, weight, ok := strings.Cut(pair, ":")
		if !ok {
			return nil, fmt.Errorf("%.80q is not subcluster:weight", pair)
		}
		if err := table.add(subcluster, weight); err != nil {
			return nil, err
		}
	}
	return table, nil
}
