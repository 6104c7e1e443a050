#include <absl/strings/str_split.h>

#include <cstdio>
#include <cstring>

#include "ops/callbacks.h"
#include "ops/record.h"
#include "runtime/summarize.h"

namespace eddyflow::ops {
namespace {

constexpr std::string_view kFilePrefix = "file://";

void write(std::FILE* stream, const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

/// `stream` is stdout, stderr, or a file to append to.
void print(Call& call, const std::string& stream, const std::string& text) {
  if (flush_host_output != nullptr) call.context().as_host(flush_host_output);
  if (!stream.starts_with(kFilePrefix)) return write(stream == "stdout" ? stdout : stderr, text);
  const std::string path = stream.substr(kFilePrefix.size());
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "ab"), std::fclose);
  if (!file) fail(ErrorCode::kNotFound, "cannot print to {}: {}", path, std::generic_category().message(errno));
  write(file.get(), text);
}

struct Counter final : Object {
  std::atomic<int64_t> count{0};
};

void lower_print(Lowering& l) {
  Exprs operands = l.raw_from(1);
  const int count = static_cast<int>(operands.size());
  operands.push_back(l.resource([] { return make<Counter>(); }));
  l.builder.call("print", Effect::kOrdered, operands, {},
                 [count, message = l.attr<std::string>("message"), first_n = l.attr<int64_t>("first_n"),
                  limit = l.attr<int64_t>("summarize")](Call& call) {
                   if (first_n >= 0 && call.as<Counter>(count).count++ >= first_n) return;
                   std::string line = message;
                   for (int i = 0; i < count; ++i) line += "[" + summarize_leading(call.array(i), limit) + "]";
                   print(call, "stderr", line + "\n");
                 });
  forward_input(l);
}

/// Fills the op's template with the operands of a call. If it is `verbatim`, that is one string.
std::function<std::string(Call&)> formatter(const Lowering& l) {
  const std::vector<std::string> pieces =
      absl::StrSplit(l.attr<std::string>("template"), l.attr<std::string>("placeholder"));
  if (std::ssize(pieces) != l.input_count() + 1) {
    fail(ErrorCode::kValue, "the template has {} placeholders, but there are {} tensors", pieces.size() - 1,
         l.input_count());
  }
  return
      [pieces, limit = l.attr<int64_t>("summarize"), verbatim = l.node.attrs.find("verbatim") != nullptr](Call& call) {
        if (verbatim) return pieces[0] + call.array(0).strings().at(0) + pieces[1];
        std::string text = pieces[0];
        for (int i = 1; i < std::ssize(pieces); ++i) text += summarize_ends(call.array(i - 1), limit) + pieces[i];
        return text;
      };
}

void lower_print_template(Lowering& l) {
  l.builder.call("print", Effect::kOrdered, l.raw_from(0), {},
                 [format = formatter(l), stream = l.attr<std::string>("output_stream")](Call& call) {
                   print(call, stream, format(call));
                 });
}

void lower_format(Lowering& l) {
  l.outputs =
      l.builder.call("format", Effect::kNone, l.raw_from(0), {ir::Type::box(DType::kString)},
                     [format = formatter(l)](Call& call) { call.set(0, Array::of_strings({}, {format(call)})); });
}

const Family kFamily([] {
  op("Print")
      .input("input", Role::kAny)
      .input_list("data", Role::kAny)
      .attr("message", std::string())
      .attr("first_n", int64_t{-1})
      .attr("summarize", int64_t{3})
      .effects(Effects::kPrints)
      .infer(describe_as_input)
      .lower(lower_print)
      .gradient(pass_gradient);
  op("PrintV2").input_list("inputs", Role::kAny).effects(Effects::kPrints).no_output().lower(lower_print_template);
  op("StringFormat")
      .input_list("inputs", Role::kAny)
      .attr("template", std::string("%s"))
      .attr("placeholder", std::string("%s"))
      .attr("summarize", int64_t{3})
      .output(DType::kString)
      .lower(lower_format)
      .infer([](Node& node) {
        lower::infer_from_lowering(node);
        node.output().shape = {};
      });
});

}  // namespace
}  // namespace eddyflow::ops
