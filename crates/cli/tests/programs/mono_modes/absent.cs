// A library that is deleted before optional.cs runs.
public class Absent { }
public struct AbsentValue { public int Number; }
