// Checks an AsyncAPI document with the official parser, and lists its messages. Warnings fail it too.
import { DiagnosticSeverity, Parser, fromFile } from "@asyncapi/parser";

const { document, diagnostics } = await fromFile(new Parser(), process.argv[2] ?? "asyncapi.yaml").parse();
const problems = diagnostics.filter((d) => d.severity <= DiagnosticSeverity.Warning);
for (const problem of problems) {
  console.error(`${problem.path.join(".")}: ${problem.message}`);
}
if (!document || problems.length > 0) {
  process.exit(1);
}
for (const channel of document.channels().all()) {
  console.log(channel.address() ?? channel.id(), ...channel.messages().all().map((m) => m.name()));
}
