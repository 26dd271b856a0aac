<?php
// Runs before every PHP script of a check. It makes PHPUnit write a JUnit report to the results directory.

namespace Orchestrator;

function enableJUnitReport($resultsDirectory)
{
    // A runner that a test starts does not inherit the variable, so only the outermost runner reports.
    putenv('ORCHESTRATOR_PHPUNIT_RESULTS');
    unset($_SERVER['ORCHESTRATOR_PHPUNIT_RESULTS'], $_ENV['ORCHESTRATOR_PHPUNIT_RESULTS']);

    $arguments = array_slice($_SERVER['argv'], 1);
    $projectReport = removeOption($arguments, ['--log-junit']) ?? findConfiguredReport($arguments);
    $report = $resultsDirectory . '/phpunit-' . bin2hex(random_bytes(8)) . '.xml';
    $_SERVER['argv'] = array_merge([$_SERVER['argv'][0], '--log-junit', $report], $arguments);
    $_SERVER['argc'] = count($_SERVER['argv']);
    if ($projectReport !== null) {
        // PHPUnit writes one JUnit report, so the project's report is a copy.
        $destination = resolvePath($projectReport, getcwd());
        register_shutdown_function(__NAMESPACE__ . '\copyReport', $report, $destination);
    }
}

function copyReport($report, $destination)
{
    if (!is_file($report)) {
        return;
    }
    if ($destination[0] === '/' && !is_dir(dirname($destination))) {
        mkdir(dirname($destination), 0777, true);
    }
    file_put_contents($destination, file_get_contents($report));
}

// Removes the option with one of `$names` from `$arguments`, and returns its value or null.
function removeOption(array &$arguments, array $names)
{
    foreach ($arguments as $index => $argument) {
        $parts = explode('=', $argument, 2);
        if (in_array($parts[0], $names, true) && ($value = $parts[1] ?? $arguments[$index + 1] ?? null) !== null) {
            array_splice($arguments, $index, isset($parts[1]) ? 1 : 2);
            return $value;
        }
    }
    return null;
}

// Returns the path of the JUnit report in PHPUnit's configuration file, or null.
function findConfiguredReport(array $arguments)
{
    if (in_array('--no-configuration', $arguments, true)) {
        return null;
    }
    $path = resolvePath(removeOption($arguments, ['-c', '--configuration']) ?? '.', getcwd());
    $candidates = [$path, "$path/phpunit.xml", "$path/phpunit.dist.xml", "$path/phpunit.xml.dist"];
    $file = current(array_filter($candidates, 'is_file'));
    if (!$file || !class_exists('DOMDocument', false)) {
        return null;
    }
    $document = new \DOMDocument();
    if (!@$document->load($file)) {
        return null;
    }
    $query = 'string(//logging/junit/@outputFile | //logging/log[@type="junit"]/@target)';
    $report = (new \DOMXPath($document))->evaluate($query);
    return $report === '' ? null : resolvePath($report, dirname($file));
}

function resolvePath($path, $directory)
{
    return preg_match('~^(/|\w+://)~', $path) ? $path : "$directory/$path";
}

// Returns the `auto_prepend_file` of the user's ini files, which orchestrator.ini overrides.
function findOverriddenPreload()
{
    $preload = '';
    $files = array_map('trim', explode(',', php_ini_loaded_file() . ',' . php_ini_scanned_files()));
    foreach (array_filter($files) as $file) {
        if (basename($file) !== 'orchestrator.ini') {
            $preload = (@parse_ini_file($file) ?: [])['auto_prepend_file'] ?? $preload;
        }
    }
    return $preload;
}

if (
    preg_match('/^phpunit(-[\d.]+)?(\.phar)?$/', basename($_SERVER['argv'][0] ?? ''))
    && is_dir((string) getenv('ORCHESTRATOR_PHPUNIT_RESULTS'))
) {
    enableJUnitReport(getenv('ORCHESTRATOR_PHPUNIT_RESULTS'));
}
if (findOverriddenPreload() !== '') {
    require findOverriddenPreload();
}
