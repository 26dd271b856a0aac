# Extends RSpec's reporter. A formatter option would replace the project's formatters.
module OrchestratorRSpec
  # A runner that a test starts does not inherit the variable, so only the outermost runner reports.
  RESULTS_FILE = ENV.delete("ORCHESTRATOR_RSPEC_RESULTS")
  WORKING_DIRECTORY = Dir.pwd
  PROCESS_ID = Process.pid

  module ReporterHooks
    def notify_non_example_exception(exception, description)
      OrchestratorRSpec.record_placeholder(exception, description)
      super
    end

    def finish
      super
    ensure
      OrchestratorRSpec.write_results(examples)
    end
  end

  @placeholders = []

  class << self
    # A placeholder represents a file that failed to load, or a failed suite hook.
    def record_placeholder(exception, description)
      file = description[/while loading (.+_spec\.rb)\./, 1]
      fields = { name: "", result: "failed", file: file ? expand_path(file) : "", is_placeholder: true }
      @placeholders << fields.merge(describe_exception(exception))
    end

    def write_results(examples)
      return unless Process.pid == PROCESS_ID

      require "json" # An earlier require could activate a version that conflicts with the project's bundle.
      results = @placeholders.slice!(0..-1) + examples.map { |example| convert_example(example) }
      File.binwrite(RESULTS_FILE, results.map { |result| "#{JSON.generate(result)}\n" }.join, mode: "ab")
    rescue SystemCallError
      nil # For example, a container may inherit the variables without the directory.
    end

    private

    def convert_example(example)
      status = example.execution_result.status
      outcome = %i[passed failed].include?(status) && !RSpec.configuration.dry_run? ? status.to_s : "skipped"
      groups = example.example_group.parent_groups.reverse.map(&:description)
      result = {
        name: encode_text([*groups, get_title(example)].join(" > ")).gsub(/:0x\h{8,}/, ""),
        result: outcome,
        file: expand_path(example.metadata[:rerun_file_path] || example.file_path),
        was_retried: outcome == "passed" && example.metadata[:retry_attempts].to_i > 0
      }
      outcome == "failed" ? result.merge(describe_exception(example.execution_result.exception)) : result
    end

    # The generated description of an untitled example depends on its outcome and its line number.
    def get_title(example)
      return example.description unless untitled?(example)

      index = example.example_group.examples.select { |sibling| untitled?(sibling) }.index(example)
      "example[#{index.to_i + 1}]"
    end

    def untitled?(example)
      example.metadata[:description_args].join.empty?
    end

    def describe_exception(exception)
      causes = exception.respond_to?(:all_exceptions) ? exception.all_exceptions : [exception]
      message = causes.map { |cause| encode_text(cause.message).strip }.join("\n")
      frames = RSpec.configuration.backtrace_formatter.format_backtrace(causes.first.backtrace || [])
      frames = frames.map { |frame| encode_text(frame) }.first(20)
      { message: message.gsub(/\s*\n\s*/, " "), detail: ["#{exception.class}: #{message}", *frames].join("\n") }
    end

    def expand_path(path)
      encode_text(File.expand_path(path, WORKING_DIRECTORY))
    end

    def encode_text(text)
      text.to_s.dup.force_encoding("UTF-8").scrub
    end
  end

  RSpec::Core::Reporter.prepend(ReporterHooks) if RESULTS_FILE
end
